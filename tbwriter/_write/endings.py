"""Tell how an attempt ended, from an exception or from the state of the ending process.

No hook is installed: the interpreter leaves an uncaught exception in `sys.last_value`.
"""

import dis
import signal
import sys
import traceback
from collections.abc import Hashable, Iterator
from types import FrameType
from typing import NamedTuple

from tbwriter._signals import installed_code, is_from_handler
from tbwriter._values import escape_surrogates
from tbwriter._write.provenance import without_credentials

_LONGEST_TRACEBACK = 1 << 16  # characters
_LONGEST_ERROR = 2000
_NAMES = ("SIGTERM", "SIGINT", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGALRM")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]  # that end jobs
_SIGNAL_CODES = range(129, 128 + 65)


class Ending(NamedTuple):
    status: str
    error: str = ""
    traceback: str = ""


FINISHED = Ending("finished")
INTERRUPTED = Ending("killed")


def ending_of(error: BaseException | None) -> Ending:
    if error is None or isinstance(error, GeneratorExit):
        return FINISHED
    if isinstance(error, SystemExit):
        killed = _is_interruption(error)
        if not killed and error.code in (None, 0):
            return FINISHED
    else:
        killed = not isinstance(error, Exception)
    report = traceback.TracebackException.from_exception(error)
    # A syntax error begins with indented lines of source, and notes may follow the message.
    lines = [line for line in report.format_exception_only() if not line.startswith(" ")]
    summary = _as_recorded("".join(lines[:1]).strip(), _LONGEST_ERROR)
    whole = _as_recorded("".join(report.format()), _LONGEST_TRACEBACK)
    return Ending("killed" if killed else "failed", summary, whole)


def _is_interruption(error: SystemExit) -> bool:
    if error.code in (None, 0):
        # Lightning's handler only takes note of SIGTERM, and its loop then raises this.
        return is_from_handler(error) or type(error).__name__ == "SIGTERMException"
    return error.code in _SIGNAL_CODES or isinstance(error.__context__, KeyboardInterrupt)


def uncaught_exception() -> BaseException | None:
    """The exception that is ending the program, if one is."""
    error = getattr(sys, "last_value", None)
    if error is None or error.__traceback__ is None or hasattr(sys, "ps1"):  # a prompt goes on
        return None
    # Test runners and debuggers leave exceptions there too, which they caught on the way up.
    return error if error.__traceback__.tb_frame.f_back is None else None


def ending_of_child() -> Ending | None:
    """In a `multiprocessing` child whose target has ended, what its exit code says.

    `multiprocessing` catches the target's exception, and keeps only the code, in a local variable.
    """
    for frame in _stack():
        module = frame.f_globals.get("__name__")
        if (module, frame.f_code.co_name) == ("multiprocessing.process", "_bootstrap"):
            if (code := frame.f_locals.get("exitcode")) is None:
                return None
            status = "killed" if code in _SIGNAL_CODES else "failed"
            return Ending(status, f"the process ended with exit code {code}") if code else FINISHED
    return None


def identity(error: BaseException) -> Hashable:
    """Recognises an exception later without keeping its frames, and their tensors, alive."""
    origin = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)][-1:]
    return id(error), type(error), *origin


def with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception, and those during whose handling it was raised."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def running_handler() -> FrameType | None:
    """The frame of the signal handler that has called us, if one has."""
    codes = installed_code(_SIGNALS)
    return next((frame for frame in _stack() if frame.f_code in codes), None) if codes else None


def may_exit(handler: FrameType) -> bool:
    """Whether it handles SIGTERM or names an exit, unlike one that raises for a time limit."""
    code = handler.f_code
    return code in installed_code([signal.SIGTERM]) or bool(
        {"exit", "SystemExit"} & {*code.co_names}
    )


def has_returned(frame: FrameType) -> bool:
    """A frame stays at its last instruction, which is no return if it raised or still runs."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    while frame is not None:
        yield frame
        frame = frame.f_back


def _as_recorded(text: str, most: int) -> str:
    text = escape_surrogates(without_credentials(text))
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most} characters left out]\n{text[-most // 2 :]}"
