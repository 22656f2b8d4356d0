"""Interrupt the writer before each of its bytecodes in turn, as a signal handler might."""

import contextlib
import gc
import itertools
import math
import os
import sys
import threading

import pytest

import tbwriter
from tbwriter import SummaryWriter, read_tb
from tests.support.disk import disk_holds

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
        assert not writer._spool.limit or writer._timer.has(writer._spool._tick), moment
        writer.close()
        assert logged(directory) in ([*returned, 2], [0, 1, 2]), moment
        assert ("other" in read_tb(directory)) == (fired and reaction == "log")
        if not fired:
            break
    assert moment > 100


@pytest.mark.parametrize("flush_secs", [0, math.inf])
def test_ctrl_c_around_a_short_write_tears_nothing(tmp_path, flush_secs):
    def ctrl_c():
        raise KeyboardInterrupt

    for moment in itertools.count():
        writer = SummaryWriter(tmp_path / str(moment), flush_secs=flush_secs)
        writer.add_scalar("x", 1, 0)

        def work(writer=writer):
            for call in (lambda: writer.add_scalar("x", 1, 1), writer.close):
                with contextlib.suppress(OSError):
                    call()

        with disk_holds(95):  # the middle of the second point
            fired = interrupt(work, ctrl_c, moment)
        for call in (lambda writer=writer: writer.add_scalar("x", 1, 2), writer.close):
            with contextlib.suppress(OSError):  # the failure may not have been told yet
                call()
        assert logged(writer.log_dir) in ([0, 1, 2], [0, 2] if fired else None), moment
        if not fired:
            break
    assert moment > 100


@pytest.mark.parametrize("flush_secs", [0, math.inf])
def test_an_alarm_is_not_swallowed(tmp_path, flush_secs):
    def alarm():
        raise TimeoutError

    for moment in itertools.count():
        with SummaryWriter(tmp_path / str(moment), flush_secs=flush_secs) as writer:
            writer.add_scalar("x", 1, 0)
            try:
                fired = interrupt(lambda w=writer: w.add_scalar("x", 1, 1), alarm, moment)
            except TimeoutError:
                continue
        assert not fired, moment
        break
    assert moment > 20


def test_collecting_a_closed_writer_waits_for_no_lock(tmp_path):
    writers = [SummaryWriter(tmp_path)]
    writers[0].close()
    with writers[0]._lock():
        collector = threading.Thread(target=writers.clear, daemon=True)
        collector.start()
        collector.join(30)
        assert not collector.is_alive()
