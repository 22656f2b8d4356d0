"""Write and read TensorBoard logs, fast and without losing a point."""

from tbwriter._analysis.bands import Band
from tbwriter._analysis.runs import Runs, read_runs
from tbwriter._errors import Error
from tbwriter._experiment.run_dirs import run_dir, setup_summaries, start_run
from tbwriter._experiment.scores import ScoreTracker
from tbwriter._items import Audio, Histogram, Image, Tensor, Text
from tbwriter._read.events import iter_events
from tbwriter._read.scalars import Tail, read_tb
from tbwriter._read.summaries import read_summaries
from tbwriter._read.text.logs import read_monitor
from tbwriter._series import Run, Series
from tbwriter._write.writer import SummaryWriter

__version__ = "0.1.0"

__all__ = [
    "Audio",
    "Band",
    "Error",
    "Histogram",
    "Image",
    "Run",
    "Runs",
    "ScoreTracker",
    "Series",
    "SummaryWriter",
    "Tail",
    "Tensor",
    "Text",
    "iter_events",
    "read_monitor",
    "read_runs",
    "read_summaries",
    "read_tb",
    "run_dir",
    "setup_summaries",
    "start_run",
]
