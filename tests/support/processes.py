"""Run test scripts in real interpreters."""

import socket
import subprocess
import sys
import textwrap
import time

PRELUDE = "import os, signal, sys, threading, time\nimport tbwriter\nDIR = sys.argv[1]\n"


def command(script, directory):
    path = directory / "script.py"  # a file, so that `multiprocessing` can spawn from it
    path.write_text(PRELUDE + textwrap.dedent(script))
    return [sys.executable, str(path), str(directory)]


def run(script, directory, status=0):
    done = subprocess.run(command(script, directory), capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done


def wait_for(condition, seconds=60):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
