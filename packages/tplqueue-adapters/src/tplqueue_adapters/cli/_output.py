"""Printing data, as tables for people and as JSON for programs."""

import base64
import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import attrs
import click
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from tplqueue import Failure, StoredError
from tplqueue_adapters._text import printable

_UNWRAPPED = 10_000
_GAP = 2


def print_json(data: object) -> None:
    """Print one JSON document, in ASCII."""
    click.echo(json.dumps(data, indent=2, default=plain))


def plain(value: Any) -> object:
    """Stand in for a value that JSON lacks."""
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Failure):
        return {"job_id": value.job_id, "name": value.name, "error": str(value.error), "traceback": traceback_of(value)}
    return attrs.asdict(value, recurse=False) if attrs.has(type(value)) else str(value)


def traceback_of(failure: Failure) -> str:
    return failure.error.traceback if isinstance(failure.error, StoredError) else ""


def text(content: object, style: str = "") -> Text:
    """Make text that is never markup and cannot act on the terminal."""
    if isinstance(content, Text):
        return content
    return Text(f"{content:,}" if type(content) is int else printable(str(content)), style)


def console() -> Console:
    """Return standard output. In a pipe, no line is wrapped."""
    output = Console()
    if not output.is_terminal:
        output.width = _UNWRAPPED
    return output


def say(*parts: object, indent: int = 0) -> None:
    """Print a line."""
    line = Text.assemble(*map(text, parts))
    if (output := console()).is_terminal:
        output.print(Padding(line, (0, 0, 0, indent), expand=False) if indent else line)
    else:
        output.print(Text.assemble(" " * indent, line), soft_wrap=True)


def note(message: str) -> None:
    """Tell the user something that is no part of the data."""
    click.echo(printable(message), err=True)


def print_table(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a table whose cells are text, never markup. Nothing is cut off, and in a pipe a row is one line."""
    cells = [list(row) for row in rows]
    columns = (
        Column(heading, overflow="fold", justify="right" if cells and type(cells[0][place]) is int else "left")
        for place, heading in enumerate(headings)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in cells:
        table.add_row(*map(text, row))
    console().print(table, "")


def print_list(headings: Sequence[str], rows: Iterable[Iterable[object]], narrowest: int = 20) -> None:
    """Print rows that start with an id, which stays whole so that it can be copied, and end with a long note.

    Where a terminal leaves the notes less than `narrowest` columns, each gets a line of its own.
    """
    lines = [[text(heading, "bold") for heading in headings], *([text(cell) for cell in row] for row in rows)]
    *widths, longest = (max(cell.cell_len for cell in column) for column in zip(*lines, strict=True))
    output = console()
    room = output.width - sum(widths) - _GAP * len(widths)
    beside = room >= min(longest, narrowest)
    indent = output.width - room if beside else 2 * _GAP
    printed = []
    for number, (*cells, last) in enumerate(lines):
        for cell, width in zip(cells, widths, strict=True):
            cell.pad_right(width + _GAP - cell.cell_len)
        line = Text.assemble(*cells)
        notes = [last] if last.cell_len <= output.width - indent else list(last.wrap(output, output.width - indent))
        if beside:
            line.append_text(notes.pop(0))
        line.rstrip()
        printed.append(line)
        if number:
            printed += [Text.assemble(" " * indent, each) for each in notes]
        else:
            printed.append(Text("─" * min(output.width, indent + longest if beside else sum(widths) + _GAP * 2)))
    output.print(Text("\n").join(printed), "", sep="\n", soft_wrap=True)
