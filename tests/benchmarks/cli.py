"""Measure tplqueue beside its peers. The exit status is 1 if a must is missed."""

import argparse
import json
import math
import time
from pathlib import Path

import attrs

from . import report
from .databases import DATABASES, opened
from .harness import Settings, measure
from .registry import BENCHMARKS, DISTRIBUTIONS
from .workflows import load_workflows


def parse(argv):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)} (default: all)")
    add("--database", choices=DATABASES, help="the only one for stored jobs (default: each)")
    add("--workflows", type=Path, metavar="FOLDER", help="real job graphs, for graphs and replay")
    add("--musts", action="store_true", help="leave out the comparisons that are only reported")
    add("--rounds", type=int, default=3, metavar="N", help="turns of each contender (default: 3)")
    add("--scale", type=float, default=1.0, metavar="X", help="multiply every size by X")
    add("--json", type=Path, metavar="FILE", help="also write every round's figures here")
    args = parser.parse_intermixed_args(argv)

    for name in args.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is called {name!r}; choose from {', '.join(BENCHMARKS)}")
    for option in ("rounds", "scale"):
        if not 0 < getattr(args, option) < math.inf:
            parser.error(f"--{option} must be a number above 0, not {getattr(args, option)}")
    if "replay" in args.names and not args.workflows:
        parser.error("replay needs --workflows FOLDER")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json needs an existing folder, and {args.json.parent} is not one")
    try:
        workflows = load_workflows(args.workflows) if args.workflows else ()
    except ValueError as error:
        parser.error(str(error))
    return args, Settings(args.scale, workflows)


def main(argv=None):
    args, settings = parse(argv)
    with opened([args.database] if args.database else DATABASES) as databases:
        return run(args, attrs.evolve(settings, databases=databases))


def run(args, settings):
    environment = report.environment(DISTRIBUTIONS)
    for name, value in environment.items():
        print(f"{name}: {value}")
    print("Medians, with the lowest and highest round. A ratio is the first row over that row.")
    if not args.workflows:
        print("Real job graphs are left out: give --workflows FOLDER to include them.")

    results = []
    for name in args.names or BENCHMARKS:
        start = time.perf_counter()
        for comparison in BENCHMARKS[name](settings):
            if args.musts and comparison.goal is None:
                continue
            result = measure(comparison, args.rounds)
            print(f"\n{report.as_text(result)}", flush=True)
            results.append({"benchmark": name, **report.as_data(result)})
            if args.json:  # Written as it grows, so that an interrupted run keeps its figures.
                document = {"environment": environment, "scale": args.scale, "results": results}
                args.json.write_text(json.dumps(document, indent=2) + "\n")
        print(f"\n({name} took {time.perf_counter() - start:,.1f} s)", flush=True)
    return 1 if any(result["met"] is False for result in results) else 0
