"""Cutting `--file` into the JSON text of each payload."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator

# It only finds where each value ends. Numbers stay text, and the serializer reads them.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_NEXT_VALUE = re.compile(r"[^ \t\r\n,]")


def json_texts(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the place and text of each value: of JSON Lines, of one array, or of indented objects as jq prints them.

    A `json.JSONDecodeError` has the line within the file.
    """
    lines = iter(lines)
    head = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    first, lines = "".join(head).strip(), itertools.chain(head, lines)
    if first.startswith("[") or first == "{":
        yield from _values("".join(lines), in_array=first != "{")
    else:
        yield from ((f"line {number}", line) for number, line in enumerate(lines, 1) if line.strip())


def _values(text: str, *, in_array: bool) -> Iterator[tuple[str, str]]:
    position, stop, line, counted, item = 0, len(text), 1, 0, 0
    try:
        if in_array:
            _DECODER.decode(text)  # which checks the commas and brackets
            position, stop = text.index("[") + 1, text.rindex("]")
        while found := _NEXT_VALUE.search(text, position, stop):
            start = found.start()
            _, position = _DECODER.raw_decode(text, start)
            line, counted, item = line + text.count("\n", counted, start), start, item + 1
            yield f"line {line}, item {item}", text[start:position]
    except RecursionError:
        raise json.JSONDecodeError("nested too deeply", text, position) from None
