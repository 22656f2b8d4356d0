"""Numbers in cells, whichever decimal mark and thousands separator the file uses."""

import re
from collections.abc import Iterable
from typing import Any

from tbwriter._errors import BadValueError
from tbwriter._format.cells import original_text

_INTEGER = re.compile(r"[+-]?[0-9]{1,400}")
_FLOAT = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)", re.I)
_BOOLEANS = {"true": True, "false": False}
_MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "None", "null", "NULL"})
_SPACES = "' \u00a0\u202f\u2019"  # these group digits and are never a decimal mark


def _written_with(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"([0-9]*|[1-9][0-9]{{0,2}}([{group}{_SPACES}][0-9]{{3}})+)"
    return re.compile(rf"[+\-\u2212]?{whole}([{decimal}][0-9]+)?(?<=[0-9])(e[+-]?[0-9]+)?", re.I)


_STYLES = {".": _written_with(".", ","), ",": _written_with(",", ".")}


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str) -> str:
    """Work out a file's decimal mark from its cells, each with its line."""
    proof: dict[str, tuple[int, str]] = {}
    doubtful = None
    for line, text in cells:
        if "," in text or ("." in text and "." not in proof):
            fits = [mark for mark, style in _STYLES.items() if style.fullmatch(text.strip())]
            if len(fits) == 1:
                proof.setdefault(fits[0], (line, text))
            elif fits and ("," in text or delimiter == ";"):
                doubtful = doubtful or (line, text)
    if delimiter == "," and ("." in proof or "," not in proof):
        return "."  # a quoted "64,64" among ordinary numbers is text
    if len(proof) == 2:
        raise BadValueError(
            "the decimal mark is unclear: line {} has {!r} but line {} has {!r}; "
            "save it with one decimal mark".format(*proof["."], *proof[","])
        )
    if not proof and doubtful:
        raise BadValueError(
            "line {} has {!r}, which may have a decimal mark or a thousands separator; "
            "save it with commas between cells and a decimal point".format(*doubtful)
        )
    return next(iter(proof), ".")


def is_number(text: str) -> bool:
    text = text.strip()
    return bool(_FLOAT.fullmatch(text) or any(style.fullmatch(text) for style in _STYLES.values()))


def parse_column(cells: list[str], mark: str, delimiter: str) -> list[Any]:
    """Numbers, booleans, text and None."""
    values = [_plain_value(cell, mark) for cell in cells]
    texts = [index for index, value in enumerate(values) if isinstance(value, str)]
    has_numbers = any(type(value) in (int, float) for value in values)
    styled = {i: text for i in texts if _STYLES[mark].fullmatch(text := cells[i].strip())}
    # In a file as programs write it, "64,128" is text unless its column says otherwise.
    if delimiter != "," or mark == "," or has_numbers or any("." in t for t in styled.values()):
        dropped = dict.fromkeys(map(ord, _SPACES + ".,".replace(mark, "")))
        for index, text in styled.items():
            digits = text.translate(dropped).replace(",", ".").replace("\u2212", "-")
            values[index], has_numbers = _plain_value(digits, "."), True
    if has_numbers and all(index in styled or cells[index].strip() in _MISSING for index in texts):
        return [None if isinstance(value, str) else value for value in values]
    return values


def _plain_value(cell: str, mark: str) -> Any:
    text = cell.strip()
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and (mark == "." or "." not in text):
        return float(text)
    return _BOOLEANS.get(text.lower(), original_text(cell)) if text else None
