"""Make the files in `v1`. It needs the code of format version 1, which is commit 2660262.

    git archive 2660262 | tar -x -C RELEASE
    cd EMPTY_DIRECTORY && PYTHONPATH=RELEASE:PROJECT python PROJECT/tests/released/make_files.py

The files are a record of what users have on their disks, so never make them again.
"""

import json
import os
import pickle
import platform
import runpy
import types
from pathlib import Path

import gymnasium
import numpy as np

import tbwriter
from tbwriter import logger
from tbwriter.integrations.gymnasium import Monitor
from tests.support.kinds import log_every_kind

HERE = Path(__file__).parent
HPARAMS = {"lr": 0.5, "n": 3, "on": True, "none": None, "hs": [2, 1], "opt": {"name": "é"}}


def make_events():
    with tbwriter.SummaryWriter("events/kinds") as writer:
        log_every_kind(writer)
        writer.add_hparams(HPARAMS, {"final": 0.25})
        writer.add_hparams({"lr": 2}, {"final": 0.75}, run_name="other")
        writer.add_tensor("tensor", np.arange(6, dtype=np.int16).reshape(2, 3), 3, 1000.0)
        writer.add_video("video", np.linspace(0, 1, 96).reshape(1, 2, 3, 4, 4), 3, 4, 1000.0)
        writer.add_scalar("double", 0.1, -1, double_precision=True)
        writer.add_scalar("new_style", 1.5, 2**40, new_style=True)
        writer.add_series("series", np.arange(300) / 4, range(300))
        for step in range(100):
            writer.log({"a": step, "b": {"c": -step}})
    for value, purge_step, steps in ((1, None, range(15)), (2, 10, range(10, 12))):
        with tbwriter.SummaryWriter("events/resumed", purge_step=purge_step) as writer:
            for step in steps:
                writer.add_scalar("x", value, step)
                writer.add_scalars("x", {"sub": value}, step)


def make_text_logs():
    with logger.scoped_configure("text", ["csv", "json", "tensorboard"]):
        for row in ({"i": 1, "note": "=1+1"}, {"i": 2, "note": 'a,"b"\né', "loss": 0.125}):
            logger.logkvs(row)
            logger.dumpkvs()
    env = Monitor(gymnasium.make("CartPole-v1"), "text", reset_keywords=["seed"])
    for seed in range(3):
        play(env, seed)
    env.close()


def play(env, seed):
    env.reset(seed=seed)
    while "episode" not in env.step(0)[4]:
        pass


class Corridor(gymnasium.Env):
    """Pickles of Gymnasium's own environments do not outlive its versions, so this stands in."""

    observation_space = action_space = None

    def reset(self, **_):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += 1
        return 0, 2.0, self.place == 3, False, {}


def make_pickles():
    from tests.released.make_files import Corridor  # a name that the tests can import

    writer = tbwriter.SummaryWriter("pickled", purge_step=5, filename_suffix=".end")
    writer.add_hparams({"lr": 1})
    writer.log({"x": 1})
    writer.add_text("note", "text")
    tracker = tbwriter.ScoreTracker(writer, window=2, prefix="eval/")
    tracker.record(10, 5)
    monitor = Monitor(Corridor(), "pickled/", writer=writer)
    play(monitor, 0)
    recorded = tbwriter.setup_summaries("env", types.SimpleNamespace(), "a3c")
    recorded[1](4, 1)
    Path("damaged").mkdir()
    Path("damaged/tfevents.1").write_bytes(b"not records at all")
    runs = tbwriter.read_runs("events", ["x", "final", "series"])
    items = {type(item).__name__: item for item in tbwriter.read_summaries("events/kinds")}
    things = {
        "writer": writer,
        "method": writer.add_scalar,
        "tracker": tracker,
        "record_score": recorded[1],
        "scores": tracker.record(20, 6),
        "monitor": monitor,
        "logger": logger.Logger(
            "pickled", [logger.make_output_format(f, "pickled") for f in ("csv", "json", "log")]
        ),
        "tensorboard_output": logger.TensorBoardOutputFormat("pickled/tb"),
        "run": runs["kinds"],
        "damaged_run": tbwriter.read_tb("damaged", on_damage="ignore"),
        "runs": runs,
        "band": tbwriter.Runs({name: runs[name] for name in runs if "resumed" in name}).aggregate(
            "x"
        )[()],
        "items": items,
    }
    Path("pickles").mkdir()
    for name, thing in things.items():
        Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(thing, 4))


if __name__ == "__main__":
    assert tbwriter.__version__ == "0.1.0"
    # The files must not name the machine that made them.
    platform.node = lambda: "host"
    os.path.abspath, Path.absolute = os.path.normpath, lambda path: path
    make_events()
    make_text_logs()
    make_pickles()
    surface = runpy.run_path(str(HERE / "surface.py"))["whole_surface"]()
    Path("api.json").write_text(json.dumps(surface, indent=1) + "\n")
