"""JSON with an object on each line."""

import json
from collections.abc import Mapping
from typing import Any

from tbwriter._errors import BadValueError
from tbwriter._text.table import Table


def format_json_line(values: Mapping[str, Any]) -> str:
    return json.dumps(values, default=str) + "\n"


def is_json_line(line: str) -> bool:
    """Whether a line is an object with keys. A CSV file would have quoted that as a name."""
    return line.startswith('{"') and isinstance(_load(line), dict)


def parse_json_lines(lines: list[str]) -> Table:
    table, rows = Table(), []
    for number, line in enumerate(lines, 1):
        if isinstance(row := _load(line), dict):
            table.lines.append(number)
            rows.append(row)
        elif line.strip():
            table.garbled.append(number)
    if table.garbled:
        whole = _load("".join(lines))
        if isinstance(whole, list | dict):
            kind = "array" if isinstance(whole, list) else "object on several lines"
            raise BadValueError(f"it is one JSON {kind}, not a log with an object on each line")
        if not rows and (len(table.garbled) > 1 or not "".join(lines).lstrip().startswith("{")):
            raise BadValueError("no line of it is a JSON object")
    names = dict.fromkeys(name for row in rows for name in row)
    table.columns = {name: [row.get(name) for row in rows] for name in names}
    return table


def _load(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
