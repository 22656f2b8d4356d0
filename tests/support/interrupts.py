"""Interrupt the package before each of its bytecodes in turn, as a signal handler might."""

import contextlib
import gc
import itertools
import sys


def ctrl_c():
    raise KeyboardInterrupt


def interrupt(work, handler, moment):
    """Run `work`, with `handler` before its nth bytecode. Returns whether it got that far."""
    countdown = itertools.count(-moment)
    fired = []

    def trace(frame, event, _):
        if frame.f_globals.get("__name__", "").partition(".")[0] != "tbwriter":
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(countdown) == 0:
            fired.append(True)
            handler()
        return trace

    previous = sys.gettrace()
    gc.disable()  # or the interruption may land in an earlier writer's finaliser
    sys._getframe().f_trace_opcodes = True  # Python 3.12 sends no opcode events without this
    sys.settrace(trace)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            # Unlike a signal, a tracer can stop an `except` clause before it forgets its exception.
            # A generator has an exception state of its own, so later tests do not inherit that.
            next(work() for _ in range(1))
    finally:
        sys.settrace(previous)
        gc.enable()
    return bool(fired)
