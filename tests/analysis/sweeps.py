"""Runs made in memory, with one tag "y"."""

import numpy as np

from tbwriter import Run, Runs, Series


def series(steps, values, times=None):
    times = np.array(steps if times is None else times, float)
    return Series(np.array(steps), np.array(values, float), times)


def run(steps, values, times=None, **hparams):
    return Run({"y": series(steps, values, times)}, hparams=hparams)


def flat(value, steps=range(100), **hparams):
    return run(steps, np.full(len(steps), value), **hparams)


def runs(*members):
    return Runs({f"run{index}": member for index, member in enumerate(members)})


def band(*members, **options):
    (result,) = runs(*members).aggregate("y", **options).values()
    return result
