"""A prompt for each kind of step. Each prefills the reply, which keeps small models on the task."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from string import Template

from driftloop_server.cycle.chain import Modality, Step
from driftloop_server.errors import BadRequestError
from driftloop_server.limits import require_within
from driftloop_server.programs.signature import Signature
from driftloop_server.protocols import Prompt

_NAMES = {
    (Modality.TEXT, Modality.CODE): "write",
    (Modality.CODE, Modality.TEXT): "describe",
    (Modality.TEXT, Modality.TEXT): "paraphrase",
    (Modality.CODE, Modality.CODE): "rewrite",
}
_MAX_STOPS = 16


@dataclass(frozen=True)
class Prompts:
    write: Prompt = Prompt(
        message="Write the Python function `$name`. This is what it must do:\n\n$text",
        prefill="```python\n$signature",
        stop=("\n```",),
    )
    describe: Prompt = Prompt(
        message=(
            "```python\n$code\n```\n\n"
            "Say exactly what the function `$name` returns, in one short paragraph with no code."
        ),
        prefill="This function",
        stop=("```",),  # or the program would cross to the next step as a copy of itself
    )
    paraphrase: Prompt = Prompt(
        message=(
            "$text\n\nIn your own words, "
            "say exactly what the function `$name` returns, in one short paragraph with no code."
        ),
        prefill="This function",
        stop=("```",),
    )
    rewrite: Prompt = Prompt(
        message=(
            "```python\n$code\n```\n\n"
            "Write the Python function `$name` in another way that does exactly the same."
        ),
        prefill="```python\n$signature",
        stop=("\n```",),
    )

    def __post_init__(self) -> None:
        for (source, _), name in _NAMES.items():
            _validate(getattr(self, name), f"the {name} prompt", source)

    def without_prefill(self, modalities: Container[Modality]) -> "Prompts":
        """For writers of those modalities that cannot continue a reply, and must be asked to."""
        asked = {
            name: Prompt(f"{own.message}\n\n{_asking_for(own.prefill)}", stop=own.stop)
            for (_, target), name in _NAMES.items()
            if target in modalities and (own := getattr(self, name)).prefill
        }
        return replace(self, **asked)

    def after(self, step: Step, modality: Modality, signature: Signature) -> Prompt:
        """Filled in one pass, so that a `$` in the content stays text."""
        template: Prompt = getattr(self, _NAMES[step.modality, modality])
        values = {"name": signature.name, "signature": signature, step.modality: step.content}
        _require_room(template, values)
        return Prompt(
            Template(template.message).substitute(values),
            Template(template.prefill).substitute(values),
            template.stop,
        )


def _require_room(template: Prompt, values: Mapping[str, object]) -> None:
    """Before it is filled, since a template can name a long text many times."""
    sizes = {name: len(str(value).encode(errors="replace")) for name, value in values.items()}
    places = Template.pattern.finditer(f"{template.message} {template.prefill}")
    size = sum(sizes.get(own["named"] or own["braced"], 0) for own in places)
    require_within("prompt_bytes", size, "what fills a prompt")


def _asking_for(beginning: str) -> str:
    if beginning.count("```") % 2:  # left open, a model would close it and stop
        return f"Complete this, and reply with the whole function:\n\n{beginning}\n```"
    return f"Begin your reply with:\n\n{beginning}"


def _validate(prompt: Prompt, name: str, source: Modality) -> None:
    size = len("".join([prompt.message, prompt.prefill, *prompt.stop]).encode())
    require_within("template_bytes", size, name)
    templates = Template(prompt.message), Template(prompt.prefill)
    used = {identifier for template in templates for identifier in template.get_identifiers()}
    unknown = sorted(used - {source, "name", "signature"})
    if unknown or not all(template.is_valid() for template in templates):
        raise BadRequestError(
            f"{name} has ${''.join(unknown[:1])[:80]}, but can use only ${source}, $name and "
            "$signature. Write $$ for a dollar sign"
        )
    if source not in used:
        raise BadRequestError(f"{name} must hold ${source}")
    if not all(prompt.stop) or len(prompt.stop) > _MAX_STOPS:
        raise BadRequestError(f"{name} takes up to {_MAX_STOPS} stop strings, none of them empty")
