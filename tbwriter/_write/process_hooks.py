"""Tell every spool when the process forks or ends.

The hooks are installed once, for the process, and know the spools only by weak references.
"""

import atexit
import contextlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Protocol


class Member(Protocol):
    def after_fork(self) -> None: ...
    def before_exit(self, *, last: bool) -> None: ...


_members: set[weakref.ref[Member]] = set()
_ending = False


def enrol(member: Member) -> None:
    _members.add(weakref.ref(member, _members.discard))


def is_ending() -> bool:
    """Whether the main thread is done, so that no later flush can be counted on."""
    return _ending


def exit_before_thread_pools() -> None:
    """Flush before `concurrent.futures` shuts down. Cloud clients need its pools to connect.

    The hook is private to `threading`, but it is also the only one that runs at the end of every
    `multiprocessing` child, which skips `atexit`. Hooks run in reverse order of registration.
    """
    hooks = getattr(threading, "_threading_atexits", None)
    if hooks is not None:
        with contextlib.suppress(ValueError):
            hooks.remove(_main_thread_ends)
        hooks.append(_main_thread_ends)


def _each_member() -> Iterator[Member]:
    return (member for ref in _members.copy() if (member := ref()) is not None)


def _after_fork() -> None:
    for member in _each_member():
        member.after_fork()


def _main_thread_ends(*, last: bool = False) -> None:
    global _ending
    _ending = True
    for member in _each_member():
        member.before_exit(last=last)


atexit.register(_main_thread_ends, last=True)
exit_before_thread_pools()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
