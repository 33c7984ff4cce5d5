"""Holds what every chart shares: colours, style, legend and SVG."""

import io
import warnings
from collections.abc import Callable, Sequence

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from driftloop_server.runs.run import Run

# Okabe and Ito's, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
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


def svg_of(draw: Callable[[Figure], Sequence[Entry]], height: float) -> str:
    """Returns as SVG the figure that `draw` fills. `draw` returns the legend's entries."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        entries = draw(figure := Figure(figsize=(10.5, height), layout="constrained"))
        figure.legend(
            [Line2D([], [], color=colour, linestyle=style) for _, colour, style in entries],
            [label_of(label) for label, _, _ in entries],
            loc="outside lower center",
            ncols=4,
            frameon=False,
        )
        figure.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None})
    return svg.getvalue()


def entries_of(runs: Sequence[Run]) -> list[Entry]:
    return [(run.name, colour, "-") for run, colour in zip(runs, COLOURS, strict=False)]


def label_of(text: str, most: int = _MAX_LABEL) -> str:
    return "".join(filter(str.isprintable, text[-most:]))
