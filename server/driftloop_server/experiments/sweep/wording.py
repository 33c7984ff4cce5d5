"""Puts a sweep's results into words, for the terminal and the report alike."""

from driftloop import messages
from driftloop_server.experiments.wording import interval, words

QUESTION = "Which candidate can stand in for the baseline?"
NOISE = "rounding alone"
NOISE_NOTE = (
    f'"{NOISE.capitalize()}" is the baseline again, with nothing changed but how its sums round. A '
    "change of that size is noise."
)
DIVERGENCE_NOTE = (
    "Divergence shows that a candidate differs. Only behaviour shows that it is worse."
)


def answer_of(summary: messages.SweepSummary) -> str:
    if summary.recommendation:
        return f"{summary.recommendation}."
    if all(each.standing == messages.STANDING_WORSE for each in summary.candidates):
        return "None: each is worse."
    if summary.HasField("tasks_needed"):
        return f"Not known yet. About {summary.tasks_needed:,} tasks would tell."
    return "These runs cannot tell."


def rows_of(summary: messages.SweepSummary) -> list[tuple[str, messages.Candidate]]:
    """Lists the baseline, its noise and the candidates, each with its label."""
    noise = [(NOISE, summary.noise)] * summary.HasField("noise")
    others = [(each.name, each) for each in summary.candidates]
    return [(summary.baseline.name, summary.baseline), *noise, *others]


def has_divergence(summary: messages.SweepSummary) -> bool:
    return any("kl_divergence" in each.metrics for each in summary.candidates)


def size_of(candidate: messages.Candidate) -> str:
    mebibytes = candidate.model.weights_bytes / 2**20
    return f"{mebibytes:,.{0 if mebibytes >= 10 else 2}f} MiB" if mebibytes else ""


def standing_of(candidate: messages.Candidate) -> str:
    return words(messages.Standing, candidate.standing) if candidate.standing else ""


def figure_of(candidate: messages.Candidate, name: str) -> str:
    """Shows a metric with its interval and enough digits, or "" if it was not measured."""
    if name not in candidate.metrics:
        return ""
    found = candidate.metrics[name]
    if not name.startswith("kl_divergence"):
        return interval(found, 3 if name.startswith("top_token") else 2)
    digits = next((n for n in range(3, 9) if found.value * 10**n >= 10), 9 if found.value else 0)
    return interval(found, digits)
