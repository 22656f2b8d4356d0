"""Draw a chart in the terminal, with plotext."""

import itertools
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from tbwriter._analysis.bands import Combined
from tbwriter._analysis.panels import Chart, Panel, worth_drawing
from tbwriter._cli import terminal
from tbwriter._cli.output import printable
from tbwriter._errors import BadValueError, listing, require
from tbwriter._format.arrays import Array

_COLORS = ("blue", "orange", "green", "red", "magenta", "cyan", "gray")
_SYMBOLS = "*o+x#@%=ABCDEFGH"  # for where there are no colours, or too few
_FAINT = "."
_HEIGHT, _MOST_WIDTH = 20, 140


def print_chart(chart: Chart, colors: Mapping[Any, str], show_runs: bool) -> None:
    plotext = require("plotext", "cli")
    if unknown := set(colors.values()) - set(_COLORS):
        raise BadValueError(f"the terminal's colours are {listing(_COLORS)}, not {min(unknown)!r}")
    colored = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    fine = colored and len(chart.legend) <= len(_COLORS) and printable("⣿") == "⣿"
    symbols = itertools.repeat("braille") if fine else itertools.cycle(_SYMBOLS)
    styles = {
        key: (symbol, colors.get(key, color))
        for key, symbol, color in zip(chart.legend, symbols, itertools.cycle(_COLORS))
    }
    plotext.terminal.limit(False, False)
    for panel in chart.panels:
        _draw_panel(plotext, panel, chart, styles, show_runs)
        for line in plotext.figure.build().string(colorless=not colored).rstrip().splitlines():
            print(line.rstrip().encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
    for key, (symbol, color) in styles.items():
        sample = "──" if fine else symbol * 2
        print(plotext.colorize(sample, color).string(not colored), printable(chart.legend[key]))
    dots = ["the band's edges"] * chart.has_band + ["single runs"] * show_runs
    if any(each.rest is not None for panel in chart.panels for each in panel.groups.values()):
        dots.append("where not all runs have points")
    print(printable(chart.caption + (f"; dots: {', '.join(dots)}" if dots else "")))


def _draw_panel(
    plotext: Any, panel: Panel, chart: Chart, styles: Mapping[Any, tuple[str, str]], show_runs: bool
) -> None:
    figure, width = plotext.figure, min(terminal.size().columns, _MOST_WIDTH)
    figure.clear()
    figure.theme("colorless")
    figure.plot_size(width, _HEIGHT)
    figure.title(printable(", ".join(filter(None, (panel.title, panel.tag))))[: width - 10])
    figure.label(printable(chart.x_label)[: width - 10])

    def draw(x: Array, y: Array, symbol: str, color: str) -> None:
        points = worth_drawing(y, most=4 * width)
        for part in np.split(points, np.flatnonzero(~np.isfinite(y[points]))):
            if len(part := part[np.isfinite(y[part])]):
                marker = plotext.marker(symbol, plotext.pixel(color))
                figure.draw(
                    figure.signal(x[part].tolist(), y[part].tolist(), marker=marker).lines()
                )

    for key, combined in panel.groups.items():
        for x, y in _faint_lines(combined, chart.has_band, show_runs):
            draw(x, y, _FAINT, styles[key][1])
    for key, combined in panel.groups.items():
        draw(combined.band.step, combined.band.center, *styles[key])


def _faint_lines(combined: Combined, has_band: bool, show_runs: bool) -> list[tuple[Array, Array]]:
    band, rest, curves = combined
    lines = [(band.step, band.low), (band.step, band.high)] if has_band else []
    if rest is not None:
        lines.append((rest.step, rest.center))
    return lines + [(curve.x, curve.y) for curve in curves if show_runs]
