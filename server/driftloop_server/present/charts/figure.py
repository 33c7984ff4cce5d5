"""Holds what every chart shares: colours, style, legend and SVG."""

import io
import warnings
from collections.abc import Callable, Sequence

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from driftloop import messages
from driftloop_server.runs.run import RunRecord
from driftloop_server.stats.estimate import Estimate

# Okabe and Ito's, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#555555"
_STYLE = {
    "text.parse_math": False,  # names come from files
    "svg.hashsalt": "driftloop",
    "svg.fonttype": "none",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}
_MAX_LABEL = 70

Entry = tuple[str, str, str]  # of a legend: its label, colour and line style


def draw_svg(draw: Callable[[Figure], Sequence[Entry]], height: float) -> str:
    """Returns as SVG the figure that `draw` fills. `draw` returns the legend's entries."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=(10.5, height), layout="constrained")
        entries = draw(figure)
        figure.legend(
            [Line2D([], [], color=colour, linestyle=style) for _, colour, style in entries],
            [fit_label(label) for label, _, _ in entries],
            loc="outside lower center",
            ncols=4,
            frameon=False,
        )
        figure.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None})
    return svg.getvalue()


def error_bars(
    estimates: Sequence[messages.Estimate | Estimate],
) -> tuple[list[float], list[list[float]]]:
    """Returns the values, and how far each interval reaches below and above, for `errorbar`."""
    below = [max(0, each.value - each.low) for each in estimates]
    above = [max(0, each.high - each.value) for each in estimates]
    return [each.value for each in estimates], [below, above]


def run_entries(runs: Sequence[RunRecord]) -> list[Entry]:
    return [(run.name, colour, "-") for run, colour in zip(runs, COLOURS, strict=False)]


def fit_label(text: str, most: int = _MAX_LABEL) -> str:
    """Keeps the end of a long name, where names differ, and drops what SVG cannot hold."""
    return "".join(filter(str.isprintable, text[-most:]))
