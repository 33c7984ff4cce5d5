"""Arranges what a page needs to compare runs: size against quality, and where two chains part."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from driftloop import messages
from driftloop_server.experiments.sweep.wording import NOISE
from driftloop_server.report.figure import COLOURS, Entry, label_of, svg_of
from driftloop_server.runs.ids import ChainId, Modality, Route
from driftloop_server.runs.run import Run

MAX_FLIPS = 200  # for each candidate
_NONE = messages.Estimate()
_GREY, _RED = "#555555", "#b3261e"


@dataclass(frozen=True)
class Flip:
    """A flip is a chain whose first or last written program passes in only one of two runs.

    Attributes:
        program: It says which of those flipped, and is "first" if both did.
        shared: The last step that the two chains have in common.
        sides: For the baseline and the candidate, the next step and the one that decides.
    """

    program: str
    is_lost: bool
    shared: messages.Step | None
    sides: Sequence[Sequence[messages.Step]]


def flipped_chains(baseline: Run, candidate: Run) -> list[tuple[ChainId, int]]:
    """Returns each chain that flipped, with the n of the program y_n. Those that broke lead."""
    found = []
    for key in baseline.chains.keys() & candidate.chains.keys():
        if key.route == Route.CYCLE:
            before, after = (_passes(run.chains[key]) for run in (baseline, candidate))
            for n in (int(key.start == Modality.CODE), len(before) - 1):
                if before[n] != after[n]:
                    found.append((after[n], key, n))
                    break
    return [(key, n) for _, key, n in sorted(found)]


def flip_of(baseline: Run, candidate: Run, key: ChainId, n: int) -> Flip:
    chains = [run.steps[key] for run in (baseline, candidate)]
    pairs = enumerate(zip(*chains, strict=False))
    parting = next((at for at, (one, other) in pairs if one.content != other.content), None)
    deciding = 2 * n + (key.start == Modality.TEXT)
    sides = []
    for run, steps in zip((baseline, candidate), chains, strict=True):
        last = _step_standing_for(deciding, steps, run.chains[key])
        sides.append([steps[at] for at in sorted({last if parting is None else parting, last})])
    is_first = n == int(key.start == Modality.CODE)
    shared = chains[0][parting - 1] if parting else None
    is_lost = _passes(baseline.chains[key])[n]
    return Flip("first" if is_first else "last", is_lost, shared, sides)


def chart(summary: messages.SweepSummary) -> str:
    runs = [summary.baseline, *summary.candidates]
    sizes = [run.model.weights_bytes / 2**20 for run in runs]
    places = sizes if all(sizes) else [float(n) for n in range(len(runs))]
    has_divergence = any(
        run.metrics.get("kl_divergence", _NONE).value for run in summary.candidates
    )

    def draw(figure: Figure) -> list[Entry]:
        panels = figure.subplots(1, 1 + has_divergence, squeeze=False, sharex=True)[0]
        _draw_losses(panels[0], summary, places)
        if has_divergence:
            _draw_divergences(panels[1], summary, places)
        for axes in panels:
            axes.margins(x=0.12, y=0.14)
            axes.set_xlabel("size, MiB" if all(sizes) else "")
            axes.tick_params(bottom=all(sizes), labelbottom=all(sizes))
        entries = [(run.name, colour, "-") for run, colour in zip(runs, cycle(COLOURS))]
        return [
            *entries,
            ("margin", _RED, "--"),
            *[(NOISE, _GREY, ":")] * summary.HasField("noise"),
        ]

    return svg_of(draw, height=3.9)


def _draw_losses(axes: Axes, summary: messages.SweepSummary, places: Sequence[float]) -> None:
    axes.set_title(f"Loss in {label_of(summary.metric)} (lower is better)")
    axes.axhline(summary.margin, color=_RED, linestyle="--", linewidth=1)
    if summary.HasField("noise"):
        axes.axhline(summary.noise.loss.value, color=_GREY, linestyle=":")
    for run, place, colour in zip([summary.baseline, *summary.candidates], places, cycle(COLOURS)):
        _draw_point(axes, run.name, place, run.loss, colour)


def _draw_divergences(axes: Axes, summary: messages.SweepSummary, places: Sequence[float]) -> None:
    axes.set_title("KL divergence from the baseline, nats a token")
    axes.set_yscale("log")
    # Its labels would be in mathematical notation, which the style turns off.
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    if noise := summary.noise.metrics.get("kl_divergence", _NONE).value:
        axes.axhline(noise, color=_GREY, linestyle=":")
    colours = cycle((*COLOURS[1:], COLOURS[0]))
    for run, place, colour in zip(summary.candidates, places[1:], colours, strict=False):
        if (found := run.metrics.get("kl_divergence", _NONE)).value:
            _draw_point(axes, run.name, place, found, colour)


def _draw_point(axes: Axes, name: str, place: float, found: messages.Estimate, colour: str) -> None:
    errors = [[found.value - found.low], [found.high - found.value]]
    axes.errorbar(
        place, found.value, errors, color=colour, marker="o", capsize=3 * bool(found.count)
    )
    if len(name) <= 12:  # longer ones would run into each other, and the legend has them all
        offset = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
        axes.annotate(label_of(name), (place, found.high), color=colour, **offset)


def _passes(chain: messages.ChainFinished) -> list[bool]:
    """Says whether each y_n passes. As in every comparison, nothing passes after a copy."""
    first = chain.start == messages.MODALITY_TEXT
    return [
        passed and not 0 < chain.first_copy <= 2 * n + first
        for n, passed in enumerate(chain.passed)
    ]


def _step_standing_for(
    index: int, steps: Sequence[messages.Step], chain: messages.ChainFinished
) -> int:
    """Returns the step that decides the outcome at `index`: it, its repeat, a copy or a failure."""
    if 0 < chain.first_copy <= index:
        return min(chain.first_copy, len(steps) - 1)
    while index >= len(steps) and chain.orbit.period:
        index -= 2 * chain.orbit.period
    return max(0, min(index, len(steps) - 1))
