"""Measure the machine. A probe is a function that returns numbers by tag, and may raise."""

import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tbwriter._errors import MissingExtraError, require
from tbwriter._signals import ignoring, reraise_interrupt

Probe = Callable[[], dict[str, float]]

_GIB = 2**30


def require_psutil() -> Any:
    return require("psutil", "system")


class ProcessTree:
    """This process and all its descendants."""

    def __init__(self) -> None:
        self._psutil = require_psutil()
        self._last: tuple[float, float] | None = None  # the clock, and the CPU time until then

    def __call__(self) -> dict[str, float]:
        root = self._psutil.Process()
        seconds = memory = 0.0
        for process in [root, *root.children(recursive=True)]:
            gone = (
                () if process is root else (self._psutil.NoSuchProcess, self._psutil.AccessDenied)
            )
            with ignoring(*gone), process.oneshot():
                seconds += sum(process.cpu_times()[:4])  # with that of the children that have ended
                memory += process.memory_info().rss
        now = time.monotonic()
        then, before = self._last or (now - (time.time() - root.create_time()), 0.0)
        self._last = now, seconds
        share = max(seconds - before, 0) / max(now - then, 0.01)
        return {"system/cpu_percent": 100 * share, "system/memory_gib": memory / _GIB}


def free_space(directory: str) -> dict[str, float]:
    return {"system/disk_free_gib": shutil.disk_usage(directory).free / _GIB}


def gpu_probes() -> Iterator[tuple[str, Probe]]:
    """Two for each NVIDIA GPU, as some can tell only their memory. None without a driver."""
    try:
        nvml = require("pynvml", "system")
    except MissingExtraError:
        if shutil.which("nvidia-smi"):
            raise
        return
    try:
        nvml.nvmlInit()
    except nvml.NVMLError as error:
        reraise_interrupt(error)
        if error.value in (nvml.NVML_ERROR_LIBRARY_NOT_FOUND, nvml.NVML_ERROR_DRIVER_NOT_LOADED):
            return
        raise
    for index in range(nvml.nvmlDeviceGetCount()):
        yield f"the use of GPU {index}", partial(_gpu_use, nvml, index)
        yield f"the memory of GPU {index}", partial(_gpu_memory, nvml, index)


def _gpu_use(nvml: Any, index: int) -> dict[str, float]:
    rates = nvml.nvmlDeviceGetUtilizationRates(nvml.nvmlDeviceGetHandleByIndex(index))
    return {f"system/gpu{index}_percent": rates.gpu}


def _gpu_memory(nvml: Any, index: int) -> dict[str, float]:
    memory = nvml.nvmlDeviceGetMemoryInfo(nvml.nvmlDeviceGetHandleByIndex(index))
    return {f"system/gpu{index}_memory_gib": memory.used / _GIB}
