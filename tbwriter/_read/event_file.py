"""One event file, read from where the last pass stopped. It names damage; it decodes nothing."""

from collections.abc import Iterator

from tbwriter._errors import StorageError
from tbwriter._format.records import HEADER_SIZE, OVERHEAD, Records
from tbwriter._format.scanner import Gap, Read, Scanner
from tbwriter._series import Damage
from tbwriter._storage import store_of

NOT_AN_EVENT_FILE = "not an event file"


class EventFile:
    def __init__(self, location: str) -> None:
        self.location = location
        self._scanner = Scanner()
        self._size = 0  # as of the last complete pass
        self._batch_offset = 0
        self._complaint = ""

    @property
    def cut_tail(self) -> tuple[int, int]:
        """The offset and length of the unfinished record at the end; the length is 0 if none."""
        return self._scanner.offset, max(self._size - self._scanner.offset, 0)

    def read_new(self) -> Iterator[Records | Damage]:
        """Yield what was added since the last call, in the order of the file."""
        try:
            with store_of(self.location).open(self.location) as (read, size):
                if size < self._size:
                    raise StorageError(f"it shrank from {self._size} to {size} bytes")
                if size > self._size:
                    yield from self._scan(read, size)
                    self._size = size
            self._complaint = ""
        except StorageError as error:
            if str(error) != self._complaint:  # once, however often it is polled
                self._complaint = str(error)
                yield Damage(self.location, self._scanner.offset, 0, str(error))

    def invalid(self, records: Records, index: int, reason: str) -> Damage:
        """Describe a record of the latest batch whose checksums hold but whose content is bad."""
        start, end = int(records.starts[index]), int(records.ends[index])
        offset = self._batch_offset + start - HEADER_SIZE
        return Damage(self.location, offset, end - start + OVERHEAD, reason)

    def _scan(self, read: Read, size: int) -> Iterator[Records | Damage]:
        leading: list[Damage] | None = [] if self._scanner.offset == 0 else None
        for offset, piece in self._scanner.scan(read, size):
            if isinstance(piece, Gap):
                damage = Damage(self.location, offset, *piece)
                if leading is None:
                    yield damage
                else:
                    leading.append(damage)  # held back, in case the file has nothing else
                continue
            yield from leading or ()
            leading, self._batch_offset = None, offset
            yield piece
        if leading:
            reason = _what_it_is(read(0, 64), leading[0].reason)
            yield Damage(self.location, 0, self._scanner.offset, f"{NOT_AN_EVENT_FILE}: {reason}")


def _what_it_is(beginning: bytes, first_fault: str) -> str:
    if beginning.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; run `git lfs pull` to fetch the real file"
    if beginning.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        return "it is compressed; unpack it first"
    return f"it holds no intact record ({first_fault})"
