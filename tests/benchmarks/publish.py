"""Write the figures of `--json` files into the manual: its Results section, and the chart beside it."""

import argparse
import json
import re
import statistics
from pathlib import Path

from .chart import Bar, chart
from .registry import REAL_WORK
from .report import number, spread

PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
SECTION = re.compile(r"^## Results\n.*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)


def merged(documents):
    """A later file's comparison takes the place of the same one in an earlier file."""

    def setting(document):
        return {**document["environment"], "fdatasync": None, "scale": document["scale"]}

    if any(setting(document) != setting(documents[0]) for document in documents):
        raise ValueError("the files differ in their machine, versions or scale")
    results = {
        (result["title"], result["unit"], *result["peers"]): result
        for document in documents
        for result in document["results"]
    }
    return {**documents[-1], "results": list(results.values())}


def table(heading, columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return [f"### {heading}", "\n".join(f"| {' | '.join(cells)} |" for cells in lines)] if rows else []


def figure(result, name):
    if result["gave_up"]:
        return result["gave_up"].removeprefix(f"{name}: ")
    return f"{spread(result['figures'][name], ends=False)} {result['unit']}"


def bound(result, which):
    if result[which] is None:
        return ""
    if isinstance(result[which], str):
        return result[which]
    missed = ", **missed**" if which == "goal" and result["met"] is False else ""
    return f"{'≥' if result['more_is_better'] else '≤'} {result[which]:g}{missed}"


def ratio(result, name):
    return spread(result["ratios"][name])


def conditions(document):
    environment = dict(document["environment"])
    processor, system, python, sync = map(environment.pop, ("processor", "system", "python", "fdatasync"))
    rounds = max(len(result["figures"].get(result["label"], ())) for result in document["results"])
    scale = "" if document["scale"] == 1 else f" --scale {document['scale']:g}"
    return (
        f"Measured with `--rounds {rounds}{scale}` on {processor} ({system}), with {python}.\n"
        "A ratio with no range is from one round.\n"
        f"An `fdatasync` took {sync} there. A cheap one flatters a commit for each job, so see commits per job too.\n\n"
        f"Versions: {', '.join(f'{name} {version}' for name, version in environment.items())}."
    )


def section(document, races, image):
    headlines = [r for r in document["results"] if r["benchmark"] in REAL_WORK]
    results = [r for r in document["results"] if r not in headlines]
    ourselves = [r for r in results if r["best_peer"] and r not in races]
    alone = [r for r in results if not r["ratios"]]
    blocks = [
        "## Results",
        conditions(document),
        *table(
            "Real work", ["Work", "Figure", "Beside", "Its figure", "Ratio", "Must", "Aim"], [*map(headline, headlines)]
        ),
        *([f"![The ratios of the next table as bars, with each must marked]({image})"] if races else []),
        *table(
            "Beside peers",
            ["Work", "tplqueue", "Fastest peer", "Its figure", "Ratio", "Must", "Aim"],
            [[*beside(r, r["best_peer"]), bound(r, "goal"), bound(r, "aim")] for r in races],
        ),
        *table(
            "References",
            ["Work", "tplqueue", "Beside", "Its figure", "Ratio"],
            [beside(r, name) for r in results for name in r["ratios"] if name not in r["peers"]],
        ),
        *table(
            "Growth",
            ["Work", "Larger", "Smaller", "Its figure", "Ratio", "Must"],
            [[*beside(r, r["best_peer"]), bound(r, "goal")] for r in ourselves],
        ),
        *table(
            "Costs",
            ["Work", "tplqueue", "Must"],
            [[r["title"], figure(r, r["label"]), "" if r["peers"] else bound(r, "goal")] for r in alone],
        ),
    ]
    if left_out := {name: why for r in document["results"] for name, why in r["left_out"].items()}:
        blocks.append("Left out: " + "; ".join(f"{name}, since {why}" for name, why in left_out.items()) + ".")
    return "\n\n".join(blocks) + "\n\n"


def beside(result, name):
    label = result["label"]
    ours = figure(result, label) if label == "tplqueue" else f"{label}: {figure(result, label)}"
    return [result["title"], ours, name, figure(result, name), ratio(result, name)]


def headline(result):
    """Beside the best of the others, if there are any. A bound is on the figure itself unless it says otherwise."""
    worst = min if result["more_is_better"] else max
    other = worst(result["ratios"], key=lambda name: statistics.median(result["ratios"][name]), default=None)
    cells = beside(result, other) if other else [result["title"], figure(result, result["label"]), "", "", ""]
    bounds = [bound(result, which) for which in ("goal", "aim")]
    return [*cells, *(f"ratio {text}" if text and result["peers"] else text for text in bounds)]


def bar(result):
    """A ratio of times is turned over, so that a longer bar is always better."""

    def speed(ratio):
        return ratio if result["more_is_better"] else 1 / ratio

    return Bar(
        work=result["title"],
        peer=result["best_peer"],
        ratio=speed(result["score"]),
        caption=f"{number(speed(result['score']))}\N{MULTIPLICATION SIGN}",
        must=result["goal"] and speed(result["goal"]),
        missed=result["met"] is False,
    )


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.publish", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="later ones replace earlier ones' rows")
    parser.add_argument("--page", type=Path, default=PAGE, help="default: docs/benchmarks.md")
    args = parser.parse_args(argv)
    image = args.page.with_suffix(".svg")
    try:
        document = merged([json.loads(path.read_bytes()) for path in args.files])
        races = [result for result in document["results"] if result["best_peer"] and result["label"] == "tplqueue"]
        results = section(document, races, image.name)
        page, found = SECTION.subn(lambda _: results, args.page.read_text(encoding="utf-8"))
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        parser.error(f"each file must be one that --json wrote: {error!r}")
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if found != 1:
        parser.error(f"{args.page} must have one section headed '## Results'")
    if races:
        image.write_text(chart([bar(result) for result in races]), encoding="utf-8")
    args.page.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
