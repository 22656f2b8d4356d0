"""Read many objects quickly: skip those that have not changed, and fetch the others together.

These functions go by what a listing said, which the locations from `event_files` carry. For any
other location, such as a path, they do nothing.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures  # its pools are loaded on first use, which fails in an exit hook
from typing import Any, TypeVar

from tbwriter._signals import ignoring
from tbwriter._storage.clients import request
from tbwriter._storage.locations import store_of
from tbwriter._storage.remote import Listed, fetch
from tbwriter._storage.store import Entry

_Result = TypeVar("_Result")

_MOST_BYTES = 1 << 25  # fetched and not yet read
_BIGGEST = 12 << 20  # a bigger object is read in parts, when its turn comes
_THREADS = 32
_CONNECTIONS = 8  # for clients that log in on each thread; sshd takes ten logins at once
_FILES_PER_CONNECTION = 8  # fewer do not pay for a login


def is_unchanged(now: str, then: str, size_read: int) -> bool:
    """Whether a file is listed `now` as it was `then`, with as many bytes as have been read."""
    if not (isinstance(now, Listed) and isinstance(then, Listed)):
        return False
    return now.entry.size == size_read and now.entry == then.entry


def fetching_ahead(files: Iterable[str], biggest: int = _BIGGEST) -> Iterator[str]:
    """Yield the files. Until the next is asked for, opening one costs no request.

    Files over `biggest` bytes are left to be read in parts.
    """
    files = list(files)
    waiting = deque(file for file in files if isinstance(file, Listed) and _size(file) <= biggest)
    if not waiting:
        yield from files
        return
    threads = _threads_for(waiting[0], len(waiting))
    fetches: deque[tuple[Listed, futures.Future[bytes] | None]] = deque()
    pool, held = futures.ThreadPoolExecutor(threads, "tbwriter-fetch"), 0
    try:
        for file in files:
            while waiting and len(fetches) < 4 * threads and held < _MOST_BYTES:
                later = waiting.popleft()
                future = _submit(pool, _fetch_listed, later) if threads > 1 else None
                fetches.append((later, future))
                held += _size(later)
            if not fetches or fetches[0][0] is not file:
                yield file
                continue
            listed, future = fetches.popleft()
            held -= _size(listed)
            try:
                with ignoring(OSError):  # opening the file tries again, and reports it
                    listed.content = future.result() if future else _fetch_listed(listed)
                yield listed
            finally:
                listed.content = None
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def list_together(directories: Sequence[str]) -> dict[str, list[Entry]]:
    """The listings of several directories of an object store; none for any other store.

    The caller lists what is left out, and so meets its error.
    """
    if len(directories) < 2 or not _is_asynchronous(directories[0]):
        return {}
    listings = {}
    pool = futures.ThreadPoolExecutor(_THREADS, "tbwriter-list")
    try:
        started = [_submit(pool, store_of(where).list, where) for where in directories]
        for where, future in zip(directories, started, strict=True):
            with ignoring(OSError):
                if future and (entries := future.result()):
                    listings[where] = entries
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return listings


def _size(file: Listed) -> int:
    return _BIGGEST + 1 if file.entry.size is None else file.entry.size


def _fetch_listed(file: Listed) -> bytes:
    """Without a range, s3fs would first ask for the size. An empty range is an error."""
    return fetch(file, 0, file.entry.size) if file.entry.size else b""


def _threads_for(file: str, count: int) -> int:
    if _is_asynchronous(file):
        return min(count, _THREADS)
    return min(1 + count // _FILES_PER_CONNECTION, _CONNECTIONS)


def _is_asynchronous(location: str) -> bool:
    """Such a client, as for S3, GCS or Azure, serves all threads from one pool of connections."""
    with ignoring(OSError):  # the request will meet it again
        return store_of(location).remote and request(location, lambda fs, _: bool(fs.async_impl))
    return False


def _submit(
    pool: futures.Executor, action: Callable[[Any], _Result], location: str
) -> futures.Future[_Result] | None:
    with ignoring(RuntimeError):  # no thread can be started, as in an exit hook
        return pool.submit(action, location)
    return None
