"""From a file's bytes to its lines of text."""

import re

from tbwriter._errors import BadValueError, NotFoundError, warn
from tbwriter._storage import store_of

_LINE = re.compile(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")  # Python on Windows has written CR CR LF
# Latin-1 takes any bytes, so the library never asks a detector that happens to be installed.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
_EMPTY = (b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")  # the library takes these for failures


def decode(data: bytes) -> tuple[str, str]:
    """The text, without a byte-order mark, and the encoding that it was read in."""
    from bs4.dammit import UnicodeDammit  # slow to import, and most programs read no text

    if data in _EMPTY:
        return "", "utf-8"
    found = UnicodeDammit(data, user_encodings=_ENCODINGS)
    return str(found.unicode_markup), str(found.original_encoding)


def split_lines(text: str) -> list[str]:
    """The lines with their endings. DOS's end-of-file mark is no part of them."""
    return _LINE.findall(text.rstrip("\x1a"))


def read_lines(location: str) -> list[str]:
    if store_of(location).is_directory(location):
        raise NotFoundError(f"{location} is a directory, not a file")
    with store_of(location).open(location) as (read, size):
        data = read(0, size)
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
        raise BadValueError(f"{location} is a workbook or an archive; save it as CSV, or unpack it")
    if data.startswith(b"version https://git-lfs"):
        raise BadValueError(f"{location} is a Git LFS pointer; run `git lfs pull` to fetch it")
    text, encoding = decode(data)
    if text.count("\0") > len(text) / 3 and text[:8].strip("\0") != text[:8]:
        raise BadValueError(
            f"{location} is binary, or UTF-16 without a BOM or cut short; save it as UTF-8"
        )
    if not encoding.startswith("utf"):
        warn(
            f"{location} is not valid UTF-8; read it as {encoding.title()}, "
            "which is a guess for any text beyond ASCII"
        )
    return split_lines(text)
