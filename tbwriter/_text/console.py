"""Print to a console whose encoding may lack some characters."""

import sys
from typing import TextIO


def encodable(text: str, stream: TextIO | None = None) -> str:
    """`text` with an escape for each character that the stream, by default stdout, cannot take."""
    encoding = getattr(stream or sys.stdout, "encoding", None)
    encoding = encoding if isinstance(encoding, str) else "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
