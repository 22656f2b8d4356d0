"""Run a training in real processes that are killed, as `python -m` this module.

The framework is imported once, and each attempt is a fork.
"""

import importlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

from tbwriter import read_runs


def train_and_kill(module, root, jobs, **environment):
    """`jobs` has, by directory, the arguments of `module.attempt` and the moments of the kills."""
    command = [sys.executable, "-m", __name__, module, root, json.dumps(jobs)]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[3], env=os.environ | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]


def die(*writers):
    """The points since the checkpoint reach the file first, as they would in a longer training."""
    for writer in writers:
        writer.flush()
    os.kill(os.getpid(), signal.SIGKILL)


def steps_in(directory, purge="marked"):
    runs = read_runs(directory, purge=purge)
    return {(name, tag): run[tag].step.tolist() for name, run in runs.items() for tag in run}


if __name__ == "__main__":
    attempt = importlib.import_module(sys.argv[1]).attempt
    importlib.import_module("torch._dynamo")  # or every attempt's first optimizer takes seconds
    for name, (options, kills) in json.loads(sys.argv[3]).items():
        for moment in *kills, None:
            process = multiprocessing.get_context("fork").Process(
                target=attempt, args=(Path(sys.argv[2], name), moment), kwargs=options
            )
            process.start()
            process.join()
            assert process.exitcode == (0 if moment is None else -signal.SIGKILL), (name, moment)
