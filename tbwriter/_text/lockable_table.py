"""A `progress.csv` that another program may hold open, as Excel does on Windows.

Nobody can write to it then. So rows wait in a table beside it, where a crash cannot lose them,
and move over as soon as the file takes rows again.
"""

from collections.abc import Mapping
from typing import Any

from tbwriter._errors import warn
from tbwriter._signals import reraise_interrupt
from tbwriter._storage import StrPath
from tbwriter._text.logs import read_rows
from tbwriter._text.progress_file import ProgressFile
from tbwriter._text.text_file import back_up


class LockableTable:
    """Without `resume`, an earlier table moves to a numbered backup, once it is free."""

    def __init__(self, filename: StrPath, *, resume: bool) -> None:
        self.main = ProgressFile(filename, resume=resume)
        beside = self.main.path.with_stem(f"{self.main.path.stem}.waiting")
        if not resume:
            back_up(beside)
        self._waiting = ProgressFile(beside, resume=True)
        self._is_behind = True  # an earlier job may have left rows

    def append(self, values: Mapping[str, Any]) -> None:
        """Add the rows that wait, and then this one unless it is empty."""
        rows = [values] if values else []
        try:
            if self._is_behind:
                self._catch_up()
                self._is_behind = False
            self.main.append(rows)
        except PermissionError as error:
            reraise_interrupt(error)
            if not self.main.path.is_file():
                raise
            if rows:
                self._is_behind = True
                is_first = not self._waiting.path.exists()
                self._waiting.append(rows)
                if is_first:
                    self._tell("rows wait", " until it is free")

    def close(self) -> None:
        if self._waiting.path.exists():
            self.append({})
        if self._waiting.path.exists():
            self._tell("its last rows stay")

    def _catch_up(self) -> None:
        if not self._waiting.path.exists():
            return
        for path in (self.main.path, self._waiting.path):
            path.open("ab").close()  # a locked one fails here, before any row is read or copied
        self.main.append(read_rows(str(self._waiting.path)))
        self._waiting.path.unlink()

    def _tell(self, what: str, end: str = "") -> None:
        warn(
            f"{self.main.path} is read-only or open in another program, so {what} in "
            f"{self._waiting.path.name}{end}"
        )
