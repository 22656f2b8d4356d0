"""Interrupt the writer before each of its bytecodes in turn, as a signal handler might."""

import contextlib
import gc
import itertools
import math
import os
import sys

import pytest

import tbwriter
from tbwriter import SummaryWriter, read_tb

PACKAGE = os.path.join(os.path.dirname(tbwriter.__file__), "_write")


def interrupt(work, handler, moment):
    """Run `work`, with `handler` before its nth bytecode. Returns whether it got that far."""
    countdown = itertools.count(-moment)
    fired = []

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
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
            work()
    finally:
        sys.settrace(previous)
        gc.enable()
    return bool(fired)


def logged(directory):
    series = read_tb(directory, on_damage="raise").get("x")
    return [] if series is None else series.step.tolist()


@pytest.mark.parametrize("reaction", ["flush", "close", "log", "raise"])
@pytest.mark.parametrize("state", ["buffered", "unbuffered", "closed", "remote"])
def test_every_point_is_written_once_wherever_a_handler_runs(tmp_path, state, reaction):
    for moment in itertools.count():
        directory = f"{'memory://' if state == 'remote' else ''}{tmp_path}/{moment}"
        writer = SummaryWriter(directory, flush_secs=0 if state == "unbuffered" else math.inf)
        returned = [0]
        writer.add_scalar("x", 1, 0)
        if state == "closed":
            writer.close()

        def work(writer=writer, returned=returned):
            writer.add_scalar("x", 1, 1)
            returned.append(1)
            writer.flush()

        def handler(writer=writer, returned=returned, directory=directory):
            if reaction == "raise":
                raise KeyboardInterrupt
            if reaction == "log":
                writer.add_scalar("other", 1, 0)
            (writer.close if reaction == "close" else writer.flush)()
            assert logged(directory)[: len(returned)] == returned

        fired = interrupt(work, handler, moment)
        writer.add_scalar("x", 1, 2)
        writer.close()
        assert logged(directory) in ([*returned, 2], [0, 1, 2]), moment
        assert ("other" in read_tb(directory)) == (fired and reaction == "log")
        if not fired:
            break
    assert moment > 100
