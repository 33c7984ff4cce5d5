"""Builds each step's prompt. Each prefills the reply, which keeps small models on the task."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from string import Template

from driftloop_server.core.backend import Backend, Prompt, Sampling, Templated
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.language import Language, Signature
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import Task
from driftloop_server.experiments.cycle.chain import Step
from driftloop_server.experiments.cycle.questions import Frame, Question, choose_frame
from driftloop_server.runs.ids import Modality

_NAMES = {
    (Modality.TEXT, Modality.CODE): "write",
    (Modality.CODE, Modality.TEXT): "describe",
    (Modality.TEXT, Modality.TEXT): "paraphrase",
    (Modality.CODE, Modality.CODE): "rewrite",
}
_QUESTIONS = {Frame.CONSOLE: "ask", Frame.PROSE: "ask_in_prose"}
_MAX_STOPS = 16


@dataclass(frozen=True)
class Prompts:
    """These are the templates of a study: one for each pair of modalities and for each frame."""

    write: Prompt
    describe: Prompt
    paraphrase: Prompt
    rewrite: Prompt
    ask: Prompt
    ask_in_prose: Prompt

    @classmethod
    def defaults(cls, language: Language, tasks: Iterable[Task] = ()) -> "Prompts":
        """Asks about errors and changes too if the tasks have a scaffold, as their tests do."""
        title, fence = language.title, f"```{language.name}\n"
        asked = "returns"
        if any(task.scaffold for task in tasks):
            asked = "returns, changes or raises"
        in_words = (
            f"exactly what the function `$name` {asked}, in one short paragraph with no code."
        )
        code = partial(Prompt, prefill=f"{fence}$signature", stop=("\n```",))
        # A description stops at a fence, or it could carry a copy of the program.
        text = partial(Prompt, prefill="This function", stop=("```",))
        return cls(
            write=code(f"Write the {title} function `$name`. This is what it must do:\n\n$text"),
            describe=text(f"{fence}$code\n```\n\nSay {in_words}"),
            paraphrase=text(f"$text\n\nIn your own words, say {in_words}"),
            rewrite=code(
                f"{fence}$code\n```\n\n"
                f"Write the {title} function `$name` in another way that does exactly the same."
            ),
            # Both sources stand in the same frame, and the call comes last.
            ask=Prompt(
                f"A {title} function starts with `$signature` and is defined by this:\n\n"
                "```\n$function\n```\n\n"
                f"Reply with a {title} literal alone. What does `$call` return?",
                fence + language.answer_prefill,
                ("\n",),
            ),
            ask_in_prose=Prompt(
                f"Here is the definition of a {title} function that starts with `$signature`.\n\n"
                "$function\n\n"
                f"Reply with a {title} literal alone. What does `$call` return?",
                "The call `$call` returns the value `",
                ("\n", "`"),
            ),
        )

    @classmethod
    def translating(cls, source: Language, target: Language) -> Prompt:
        """Returns the template that asks for a direct translation. It can serve as `rewrite`."""
        message = (
            f"```{source.name}\n$code\n```\n\nTranslate the {source.title} function `$name` into "
            f"{target.title}, so that it does exactly the same."
        )
        return replace(cls.defaults(target).write, message=message)

    def __post_init__(self) -> None:
        for (source, _), name in _NAMES.items():
            _validate(getattr(self, name), f"the {name} prompt", source)
        for name in _QUESTIONS.values():
            _validate(getattr(self, name), f"the {name} prompt", "function", "call")

    def asking_for_prefill(self, modalities: Container[Modality], *, keep: bool) -> "Prompts":
        """Returns prompts whose message asks for the start of the reply, if it is of `modalities`.

        A backend that cannot continue a reply gets that in place of the prefill. A model that
        thinks gets both, since it must know the signature while it thinks.
        """
        asked = {
            name: Prompt(
                f"{prompt.message}\n\n{_asking_for(prompt.prefill)}",
                prompt.prefill * keep,
                prompt.stop,
            )
            for (_, target), name in _NAMES.items()
            if target in modalities and (prompt := getattr(self, name)).prefill
        }
        if Modality.TEXT in modalities and not keep:
            for name in _QUESTIONS.values():
                if (prompt := getattr(self, name)).prefill:
                    asked[name] = _without_prefill(prompt)
        return replace(self, **asked)

    def after(self, step: Step, modality: Modality, signature: Signature) -> Prompt:
        """Returns the prompt that turns `step` into the given modality."""
        template: Prompt = getattr(self, _NAMES[step.modality, modality])
        is_code = step.modality is Modality.CODE
        shown = signature.after_outline(step.content) if is_code else step.content
        return _filled(template, signature, {step.modality: shown})

    def asking(self, question: Question, signature: Signature) -> Prompt:
        template: Prompt = getattr(self, _QUESTIONS[choose_frame(question.id.task_id)])
        return _filled(template, signature, {"function": question.function, "call": question.call})

    async def render(
        self, writers: Mapping[Modality, Backend], sampling: Sampling, names: Container[str]
    ) -> dict[str, str]:
        """Returns each named template as the model that gets it will read it, if that is known."""
        targets = {name: target for (_, target), name in _NAMES.items()}
        targets |= dict.fromkeys(_QUESTIONS.values(), Modality.TEXT)
        rendered = {}
        for name, target in targets.items():
            writer = writers[target]
            if name in names and isinstance(writer, Templated):
                rendered[name] = await writer.render(getattr(self, name), sampling)
        return rendered


def _without_prefill(question: Prompt) -> Prompt:
    """Drops the prefill, unless the message lacks the call or the function without it."""
    if {"function", "call"} <= set(Template(question.message).get_identifiers()):
        return Prompt(question.message)
    return Prompt(f"{question.message}\n\n{question.prefill}")


def _filled(template: Prompt, signature: Signature, shown: Mapping[str, str]) -> Prompt:
    """Fills the template in one pass, so that a `$` in what it shows stays text."""
    values = {"name": signature.name, "signature": signature, **shown}
    _require_within_limit(template, values)
    return Prompt(
        Template(template.message).substitute(values),
        Template(template.prefill).substitute(values),
        template.stop,
    )


def _require_within_limit(template: Prompt, values: Mapping[str, object]) -> None:
    """Raises LimitError if the values would make the prompt too large.

    It checks before the template is filled, since a template can name a long text many times.
    """
    sizes = {name: len(str(value).encode(errors="replace")) for name, value in values.items()}
    places = Template.pattern.finditer(f"{template.message} {template.prefill}")
    size = sum(sizes.get(place["named"] or place["braced"], 0) for place in places)
    require_within("prompt_bytes", size, "what fills a prompt")


def _asking_for(beginning: str) -> str:
    if beginning.count("```") % 2:  # left open, a model would close it and stop
        return f"Complete this, and reply with the whole function:\n\n{beginning}\n```"
    return f"Begin your reply with:\n\n{beginning}"


def _validate(prompt: Prompt, name: str, *needed: str) -> None:
    size = len("".join([prompt.message, prompt.prefill, *prompt.stop]).encode())
    require_within("template_bytes", size, name)
    templates = Template(prompt.message), Template(prompt.prefill)
    used = {identifier for template in templates for identifier in template.get_identifiers()}
    unknown = sorted(used - {*needed, "name", "signature"})
    if unknown or not all(template.is_valid() for template in templates):
        stray = unknown[0][:80] if unknown else ""
        raise BadRequestError(
            f"{name} has ${stray}, but can use only ${', $'.join(needed)}, "
            "$name and $signature. Write $$ for a dollar sign"
        )
    if missing := [each for each in needed if each not in used]:
        raise BadRequestError(f"{name} must hold ${missing[0]}")
    if not all(prompt.stop) or len(prompt.stop) > _MAX_STOPS:
        raise BadRequestError(f"{name} takes up to {_MAX_STOPS} stop strings, none of them empty")
