"""Results as text and as JSON data, with what they were measured on."""

import os
import platform
import re
import statistics
import subprocess
import tempfile
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from tests import servers


def processor():
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return model[1] if model else platform.machine()


def installed(distribution):
    try:
        return version(distribution)
    except PackageNotFoundError:
        return "not installed"


def server_version(name):
    try:
        return re.search(r"\d+(\.\d+)+|\d+", subprocess.check_output([servers.program(name), "--version"], text=True))[
            0
        ]
    except servers.Missing:
        return "not installed"


def sync_microseconds():
    """Time what a commit waits for, where the stores are: a page written over an old one, and flushed."""
    sync, times = getattr(os, "fdatasync", os.fsync), []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(101):
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            start = time.perf_counter()
            sync(file)
            times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def environment(distributions):
    return {
        "processor": f"{processor()}, {os.cpu_count()} logical cores",
        "system": f"{platform.system()} {platform.machine()}",
        "fdatasync": f"{sync_microseconds():,.0f} µs",
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        **{name: installed(name) for name in distributions},
        "postgres": server_version("postgres"),
        "redis": server_version("redis-server"),
    }


def number(value):
    if value < 0.1:
        return f"{value:.2g}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def spread(values, *, ends=True):
    """The median, then the lowest and the highest."""
    median = number(statistics.median(values))
    return f"{median} ({number(min(values))} to {number(max(values))})" if ends and values[1:] else median


def target(value):
    return value if isinstance(value, str) else f"{value:g}"


def as_text(result):
    comparison = result.comparison
    lines = [f"{comparison.title} [{comparison.unit.name}]"]
    for name, figures in result.figures.items():
        ratio = "" if name == comparison.label else f"ratio {spread(result.ratios(name))}"
        lines.append(f"  {name:<30} {spread(figures):<34} {ratio}".rstrip())
    lines += [f"  {name:<30} left out: {why}" for name, why in result.left_out.items()]
    if result.gave_up:
        return "\n".join([*lines, f"  MISSED, {result.gave_up}"])
    if result.met is None:
        return "\n".join([*lines, f"  aim: {target(comparison.aim)}"] if comparison.aim else lines)
    lines.append(
        f"  must: {'ratio ' if comparison.peers else ''}"
        f"{'at least' if comparison.unit.more_is_better else 'at most'} {comparison.goal:g}, "
        f"{'met' if result.met else 'MISSED'} with {number(result.score)}"
        + (f"; aim: {target(comparison.aim)}" if comparison.aim else "")
    )
    return "\n".join(lines)


def as_data(result):
    comparison = result.comparison
    others = [name for name in result.figures if name != comparison.label]
    return {
        "title": comparison.title,
        "unit": comparison.unit.name,
        "label": comparison.label,
        "peers": list(comparison.peers),
        "figures": result.figures,
        "ratios": {name: result.ratios(name) for name in others},
        "left_out": result.left_out,
        "gave_up": result.gave_up,
        "best_peer": result.best_peer,
        "more_is_better": comparison.unit.more_is_better,
        "goal": comparison.goal,
        "aim": comparison.aim,
        "score": result.score,
        "met": result.met,
    }
