"""Says which settings two runs must share, to be compared or to be joined by resuming.

Every field of `started` must match for both, unless the table says otherwise. So a new setting that
nobody lists here can make a command refuse, but never give a wrong figure.
"""

import hashlib
from collections.abc import Callable, Iterator
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from driftloop import messages
from driftloop_server.core.task import DEFAULT_LANGUAGE
from driftloop_server.runs.run import RunRecord


class Match(Enum):
    ALWAYS = auto()
    TO_RESUME = auto()
    SOMETIMES = auto()
    NEVER = auto()


class Vary(StrEnum):
    """Two runs of one model may be compared although they differ in one of these."""

    THINKING = "thinking"
    PROMPTS = "prompts"
    SAMPLING = "sampling"
    SYSTEM = "system"
    KV_CACHE = "kv-cache"
    BACKEND = "backend"


class Setting(NamedTuple):
    """A setting is one field of `started`, or of a message within it.

    Attributes:
        label: What an error calls it. `{}` stands for the field that holds its message.
        read: Gives the value to match from the field's message, where that is not the field itself.
        also_if: Says when it must match, beyond the cases that `must_match` names.
    """

    must_match: Match = Match.ALWAYS
    label: str = ""
    read: Callable[[Any], object] | None = None
    also_if: Callable[[RunRecord, RunRecord], bool] = lambda *_: False


def _identity(model: messages.ModelInfo) -> str:
    weights = f"{model.quantization} {model.weights_sha256[:12]}".strip()
    return weights or model.endpoint_model or model.alias


def _template_hash(model: messages.ModelInfo) -> str:
    return model.chat_template and hashlib.sha256(model.chat_template.encode()).hexdigest()[:12]


def _either_thought(*runs: RunRecord) -> bool:
    """A run that was cut short has no count, so it may have."""
    return any(run.summary.usage.reasoning_tokens or run.summary.partial for run in runs)


def _both_thought(*runs: RunRecord) -> bool:
    return all(run.summary.usage.reasoning_tokens for run in runs)


def _not_both_swept(*runs: RunRecord) -> bool:
    return not all(run.started.looks for run in runs)


def _either_quoted(*runs: RunRecord) -> bool:
    return any(run.has_quotes for run in runs)


def _both_have_controls(*runs: RunRecord) -> bool:
    return all(run.started.controls for run in runs)


def _both_ask_questions(*runs: RunRecord) -> bool:
    return all(run.started.questions for run in runs) or any(run.is_in_pilot for run in runs)


def _all(must_match: Match, message: str, names: str) -> dict[str, Setting]:
    return {f"{message}.{name}": Setting(must_match) for name in names.split()}


SETTINGS = {
    # These say when and where a run was made, or follow from other settings.
    **_all(Match.NEVER, "Started", "format_version version time resumed pilot chains_per_task"),
    # A sweep keeps the looks that it began with, and the rule allows for the most of either run.
    "Started.looks": Setting(Match.NEVER),
    "Started.stops_at_failure": Setting(Match.NEVER),  # a run goes on as it began
    **_all(Match.NEVER, "ModelInfo", "loaded name weights_bytes other_rounding"),
    **_all(Match.NEVER, "ModelInfo", "context_tokens parallel threads exact endpoint_headers"),
    **_all(Match.NEVER, "ModelInfo", "gpu_layers gpu_device kv_bytes_per_token"),
    **_all(Match.NEVER, "EncoderInfo", "name device"),
    **_all(Match.NEVER, "SandboxInfo", "isolated refusal enforced missing"),
    **_all(Match.NEVER, "SandboxInfo", "landlock_version seccomp python_version toolchains"),
    **_all(Match.NEVER, "InversionDesign", "attempt_count"),
    # The tasks are matched one by one, and the model by its identity.
    **_all(Match.NEVER, "Started", "task_set tasks_sha256 examples_removed"),
    **_all(Match.NEVER, "ModelInfo", "weights_sha256 quantization endpoint_model"),
    # Models are what a comparison is about. It leaves out the metrics that only one run has.
    "ModelInfo.alias": Setting(Match.TO_RESUME, "the {}", _identity),
    "ModelInfo.adapter_sha256": Setting(Match.TO_RESUME, "the {}'s adapter"),
    "ModelInfo.chat_template": Setting(Match.TO_RESUME, "the {}'s chat template", _template_hash),
    "Started.rendered_prompts": Setting(Match.NEVER),
    "ModelInfo.build": Setting(Match.TO_RESUME, "the {}'s build"),
    "ModelInfo.endpoint_fields": Setting(Match.TO_RESUME, "the {}'s --endpoint-field"),
    "ModelInfo.thinks": Setting(Match.TO_RESUME, "the {}'s `thinks`"),
    "ModelInfo.kv_cache": Setting(Match.TO_RESUME, "the {}'s KV cache", also_if=_not_both_swept),
    "EncoderInfo.weights_sha256": Setting(Match.TO_RESUME, "the {}"),
    "SandboxInfo.kind": Setting(Match.TO_RESUME, "the sandbox"),
    "Started.task_count": Setting(Match.TO_RESUME, "the number of tasks"),
    "InversionDesign.item_count": Setting(Match.TO_RESUME, "the number of tasks"),
    **_all(Match.TO_RESUME, "Started", "controls questions only_questions runs_every_cycle"),
    **_all(Match.TO_RESUME, "ProbeDesign", "layers"),
    "Sampling.recommended": Setting(Match.NEVER),  # it only says where the values came from
    # Another seed is another sample of the same thing.
    "Sampling.seed": Setting(Match.TO_RESUME),
    # Two models may differ in whether they think, but not in what they were told and allowed.
    "Sampling.thinking": Setting(Match.TO_RESUME, also_if=_either_thought),
    "Sampling.max_thinking_tokens": Setting(Match.TO_RESUME, also_if=_both_thought),
    # A run goes on under the rule that it began with. Without quotes, the two rules are one.
    "Started.removes_quotes": Setting(Match.SOMETIMES, also_if=_either_quoted),
    "Prompts.paraphrase": Setting(Match.TO_RESUME, also_if=_both_have_controls),
    "Prompts.rewrite": Setting(Match.TO_RESUME, also_if=_both_have_controls),
    "Prompts.ask": Setting(Match.SOMETIMES, also_if=_both_ask_questions),
    "Prompts.ask_in_prose": Setting(Match.SOMETIMES, also_if=_both_ask_questions),
    "Started.asks_in_prose": Setting(Match.NEVER),  # it follows from that prompt
    "Started.language": Setting(
        label="the language", read=lambda started: started.language or DEFAULT_LANGUAGE
    ),
}


# What `vary` frees: single fields, and all other fields of some messages.
_VARIED_FIELDS = {
    "thinking": Vary.THINKING,
    "max_thinking_tokens": Vary.THINKING,
    "direct": Vary.THINKING,
    "prompts_sha256": Vary.PROMPTS,
    "repeats": Vary.SAMPLING,
    "system": Vary.SYSTEM,
    "kv_cache": Vary.KV_CACHE,
}
_VARIED_MESSAGES = {"Prompts": Vary.PROMPTS, "Sampling": Vary.SAMPLING}
# These make a model what it is, so they must match if a setting is to be the only difference.
_IDENTITIES = [
    SETTINGS[f"ModelInfo.{name}"]
    for name in ("alias", "adapter_sha256", "chat_template", "endpoint_fields")
]


class _Value(NamedTuple):
    setting: Setting
    label: str
    varied_by: Vary | None
    value: object


class Mismatch(NamedTuple):
    """A mismatch is a setting in which two runs differ but must not, and what would free it."""

    phrase: str
    varied_by: Vary | None


def find_mismatches(
    first: RunRecord, second: RunRecord, *, to_resume: bool = False, vary: Vary | None = None
) -> Iterator[Mismatch]:
    """With `vary`, the runs may differ in that, and must then be of the same model."""
    required = (Match.ALWAYS, Match.TO_RESUME) if to_resume else (Match.ALWAYS,)
    both = zip(_values(first.started), _values(second.started), strict=True)
    for (setting, label, varied_by, one), (*_, other) in both:
        matters = setting.must_match in required or setting.also_if(first, second)
        if vary and setting in _IDENTITIES:
            matters = vary is not Vary.BACKEND  # an endpoint's name says nothing of its weights
        if one == other or not matters or (vary and varied_by is vary):
            continue
        if "prompts" in label:
            yield Mismatch(f"their {label} differ", varied_by)
        else:
            phrase = (
                f"{label} is {_shown(one)} in {first.name} and {_shown(other)} in {second.name}"
            )
            yield Mismatch(phrase, varied_by)


def _values(message: Any, holder: str = "") -> Iterator[_Value]:
    """Yields each setting within the message that may have to match."""
    kind = message.DESCRIPTOR.name
    for field in message.DESCRIPTOR.fields:
        setting = SETTINGS.get(f"{kind}.{field.name}", Setting())
        varied_by = _VARIED_FIELDS.get(field.name, _VARIED_MESSAGES.get(kind))
        value = getattr(message, field.name)
        if setting.must_match is Match.NEVER:
            continue
        if holder == "prompts":
            yield _Value(setting, f"{field.name} prompts", varied_by, value)
        elif field.name == "prompts_sha256":
            yield _Value(setting, "prompts", varied_by, value)
        elif field.message_type and not field.is_repeated:
            yield from _values(value, field.name)
        else:
            label = f"sampling `{field.name}`" if holder == "sampling" else f"`{field.name}`"
            value = setting.read(message) if setting.read else _readable(field, value)
            yield _Value(setting, setting.label.format(holder) or label, varied_by, value)


def _readable(field: Any, value: Any) -> object:
    if field.name.endswith("_sha256"):
        return value[:12]
    members = list(value) if field.is_repeated else [value]
    if field.enum_type:
        names = {each.number: each.name for each in field.enum_type.values}
        members = [names.get(number, number) for number in members]
    return " and ".join(map(str, members))


def _shown(value: object) -> object:
    return "unset" if value == "" else value
