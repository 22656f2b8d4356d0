"""Cells of CSV files, written so that a spreadsheet takes text for text."""

import re
from collections.abc import Iterable

# A leading apostrophe keeps a spreadsheet from running a formula. Text that already has some in
# front of a formula's sign gets one more, so that removing one is always right.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
DELIMITERS = ",;\t|"  # all that a reader may guess
_NEEDS_QUOTES = re.compile(f'[{DELIMITERS}"\r\n]')


def cell(value: object) -> str:
    if isinstance(value, int | float):
        return str(value)
    text = "" if value is None else str(value)
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def row(values: Iterable[object]) -> str:
    """A row with no values starts with quotes, so that it is not taken for a blank one."""
    text = ",".join(map(cell, values))
    return f"{text}\n" if text.strip(",") else f'""{text}\n'


def original_text(text: str) -> str:
    """Undo the apostrophe of `cell`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
