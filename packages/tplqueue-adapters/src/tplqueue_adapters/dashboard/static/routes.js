// The pages. `show` names the topics that a page needs beside the overview, and `ask` gives their arguments.
// A page with `under` has no tab of its own.

import { deadPage, deadQuery } from "./dead-page.js";
import { overviewPage } from "./overview-page.js";
import { given } from "./parts.js";
import { queuePage } from "./queue-page.js";
import { runPage } from "./run-page.js";
import { runsPage, searchPage } from "./runs-page.js";
import { schedulesPage } from "./schedules-page.js";
import { workersPage } from "./workers-page.js";

export const PAGES = new Map([
  ["", { title: "Overview", draw: overviewPage, show: ["schedules", "lanes"] }],
  ["runs", { title: "Runs", draw: runsPage, show: ["runs", "count"], ask: given }],
  ["dead", { title: "Dead letters", draw: deadPage, show: ["runs", "count", "causes"], ask: deadQuery }],
  ["workers", { title: "Workers", draw: workersPage, show: [] }],
  ["schedules", { title: "Schedules", draw: schedulesPage, show: ["schedules"] }],
  ["queue", { title: "Queue", draw: queuePage, show: ["lanes"], under: "" }],
  ["search", { title: "Search", draw: searchPage, show: ["search"], ask: given, under: "runs" }],
  ["run", { title: "Run", draw: runPage, show: ["run"], ask: given, under: "runs" }],
]);
