"""Judges replies that were made elsewhere, as first answers."""

from collections.abc import Iterable, Iterator
from typing import Any

from driftloop_server.core.enum_names import find_member
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import Fields, located
from driftloop_server.experiments.rtce.item_files import family_name, require_few_families
from driftloop_server.experiments.rtce.items import Codec, Item, RtceTask, Rule, require_usable
from driftloop_server.experiments.rtce.judge import judge
from driftloop_server.experiments.rtce.scores import RtceTrial


class _AnswerFields(Fields):
    codec: str
    task: str
    input: str
    reply: str
    truncated: bool | None = None
    family: str = ""
    category: str = ""


def judged(records: Iterable[tuple[str, dict[str, Any]]], rule: Rule) -> list[RtceTrial]:
    """Returns a judged trial for each record, which comes with the place to name if it is bad."""
    trials = [
        RtceTrial(item, task, [judge(item, task, fields.reply, fields.truncated).status])
        for item, task, fields in _checked(records, rule)
    ]
    require_few_families(trial.item.family for trial in trials)
    return trials


def _checked(
    records: Iterable[tuple[str, dict[str, Any]]], rule: Rule
) -> Iterator[tuple[Item, RtceTask, _AnswerFields]]:
    items: dict[tuple[Codec, str], Item] = {}
    for count, (place, record) in enumerate(records, start=1):
        require_within("solutions", count, "the number of answers")
        with located(place):
            fields = _AnswerFields.model_validate(record)
            task = find_member(RtceTask, _without_released_suffix(fields.task), "task")
            if task is RtceTask.CHAINED:
                raise BadRequestError("a chained trip cannot be judged from one reply")
            require_within("text_bytes", len(fields.reply.encode(errors="replace")), "the reply")
            if (key := (find_member(Codec, fields.codec, "codec"), fields.input)) not in items:
                require_usable(fields.input)
                items[key] = Item(*key, rule, family_name(fields.family, fields.category))
        yield items[key], task, fields


def _without_released_suffix(task: str) -> str:
    return task.replace("_execution_prediction", "").replace("_with_inversion", "_inverted")
