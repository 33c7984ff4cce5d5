"""A chat template with a place for reasoning, and scripted GGUFs that think in it."""

from unittest.mock import patch

import pytest

import random_models
from generating import replies
from vocabularies import FOLDER

# No list of known markers has these.
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}>"
    "{% if m.reasoning_content %}<muse>{{ m.reasoning_content }}<done>{% endif %}"
    "{% if m.role == 'assistant' %}<say>{{ m.content }}<said>{% else %}{{ m.content }}{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}"
)
MARKERS = "<user>", "<assistant>", "<muse>", "<done>", "<say>", "<said>"
DRAFT = "SECRET ```python\ndef func(n):\n    return 0\n```"
ANSWERS = {":": "\n    return n * 2", "n": " doubles it", " doubles it": "<said>", "<said>": "more"}
THINKER = {"<assistant>": "<muse>", "<muse>": DRAFT, DRAFT: " hm", " hm": "<done>", **ANSWERS}


def thinker(path, script=THINKER, template=TEMPLATE, markers=MARKERS, metadata=lambda _: None):
    """`metadata` takes the GGUF's writer, to add to it."""
    write = random_models.write

    def writing(writer):
        metadata(writer)
        write(writer)

    with patch.object(random_models, "write", writing):
        return random_models.scripted_model(path, template, script, markers)


def real_template(name):
    if not FOLDER.exists():
        pytest.skip("`make build/llama-source` has not fetched the templates")
    return (FOLDER / "templates" / f"{name}.jinja").read_text()


def fed(model, prompt, sampling):
    """Returns the reply, and the text that the model had read when it ended."""
    with patch.object(model._engine, "submit", wraps=model._engine.submit) as submit:
        [reply] = replies(model, (prompt, sampling))
    text = b"".join(map(model.tokenizer.piece, submit.call_args.args[0].tokens)).decode()
    return reply, text.replace("▁", " ")
