"""`driftloop tune` on the quick-start model, and its parts on small random ones."""

import json
from copy import deepcopy
from itertools import islice
from random import Random

import gguf
import numpy as np
import peft
import pytest
import torch
from click.testing import CliRunner
from transformers import AutoConfig, AutoModelForCausalLM

from adapters import served_logits, torch_logits
from driftloop_server.cli.main import main
from driftloop_server.core.backend import Prompt
from driftloop_server.core.errors import BadRequestError
from driftloop_server.models.llama import native
from driftloop_server.models.llama.tokenizer import Tokenizer
from driftloop_server.models.weights.conversion_cache import converted
from driftloop_server.models.weights.trained import add_shape
from driftloop_server.training.tune.base_model import BaseModel, Tokens
from driftloop_server.training.tune.export import write_adapter
from driftloop_server.training.tune.packing import packed_losses
from driftloop_server.training.tune.recipe import Recipe
from driftloop_server.training.tune.training import Training
from processes import without_progress
from random_models import WORDS, add_vocabulary, write

RECIPE = Recipe(epochs=2, batch=4, learning_rate=0.01)


def tune(*arguments):
    return CliRunner().invoke(main, ["tune", *map(str, arguments)], catch_exceptions=False)


def small(kind):
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(kind, vocab_size=WORDS, initializer_range=0.2, **shape, **heads)
    return AutoModelForCausalLM.from_config(config)


def examples(count=8, start=20):
    random = Random(0)

    def drawn(size):
        return random.choices(range(WORDS), k=size)

    starts = [drawn(start), drawn(start)]
    return [Tokens(random.choice(starts) + drawn(n % 3), drawn(1 + n)) for n in range(count)]


@pytest.mark.slow
def test_llama_cpp_gives_the_trained_adapter_the_logits_that_peft_does(
    safetensors, cache, tmp_path
):
    flags = "--inputs=1", "--length=2", "--epochs=1", "--batch=2", "--learning-rate=0.002"
    result = json.loads(tune("--model", safetensors, *flags, "--out", tmp_path, "--json").stdout)
    assert (result["examples"], len(result["losses"])) == (4, 2)

    base, weights = BaseModel(str(safetensors)), converted(safetensors, "F32", cache, name="it")
    first = json.loads((tmp_path / "train.jsonl").read_text().splitlines()[0])
    question, reply = (turn["content"] for turn in first["messages"])
    question += "  7"  # where this model's own class in transformers splits otherwise
    tokens = base.tokens(question, reply)
    tokenizer = Tokenizer(native.load_weights(weights, vocabulary_only=True))
    assert tokens.prompt == tokenizer.prompt_tokens(Prompt(question))
    assert tokenizer.ends_reply(tokens.reply[-1])

    read = (tokens.prompt + tokens.reply)[-60:]
    wanted = torch_logits(peft.PeftModel.from_pretrained(base.weights(), tmp_path / "peft"), read)
    assert np.abs(served_logits(weights, read, tmp_path / "adapter.gguf") - wanted).mean() < 0.01
    assert np.abs(served_logits(weights, read) - wanted).mean() > 0.3


@pytest.mark.parametrize("kind", ["qwen2", "qwen3"])
def test_other_architectures_export_too(kind, tmp_path):
    model = small(kind)
    writer = gguf.GGUFWriter(base := tmp_path / "base.gguf", kind)
    add_shape(writer, config := model.config)
    writer.add_key_length(
        size := getattr(config, "head_dim", 0) or config.hidden_size // config.num_attention_heads
    )
    writer.add_value_length(size)
    add_vocabulary(writer, "")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind.upper()], 2)
    for key, tensor in model.state_dict().items():
        writer.add_tensor(names.get_name(key, (".weight", ".bias")), tensor.numpy())
    write(writer)
    training = Training(model, examples(), RECIPE, tmp_path / "checkpoint")
    list(training.run())
    write_adapter(training.model, adapter := tmp_path / "adapter.gguf")
    wanted = torch_logits(training.model, tokens := examples()[0].prompt)
    assert np.abs(served_logits(base, tokens, adapter) - wanted).mean() < 0.01
    assert np.abs(served_logits(base, tokens) - wanted).mean() > 0.3


def test_packs_give_the_gradient_of_the_examples_apart():
    packed, apart, batch = small("llama"), small("llama"), examples(24, start=400)
    losses = list(packed_losses(packed, batch))
    assert 1 < len(losses) < 4
    sum(losses).backward()
    for prompt, reply in batch:
        labels = torch.tensor([[-100] * len(prompt) + reply])
        (apart(torch.tensor([prompt + reply]), labels=labels).loss * len(reply)).backward()
    for one, other in zip(packed.parameters(), apart.parameters(), strict=True):
        torch.testing.assert_close(one.grad, other.grad, atol=1e-3, rtol=1e-3)


def test_a_checkpoint_goes_on_as_if_never_stopped(tmp_path):
    model = small("llama")

    def training(name, recipe=RECIPE):
        return Training(deepcopy(model), examples(), recipe, tmp_path / name)

    whole = list(training("whole").run())
    assert whole[-1] < whole[0]
    list(islice((stopped := training("parts")).run(), 2))
    stopped.save()
    assert list(training("parts").run()) == pytest.approx(whole[2:])
    with pytest.raises(BadRequestError, match="another model, set or recipe"):
        training("parts", Recipe())


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--model=some/model-GGUF:Q4_0", "cannot be trained"),
        ("--model=/nowhere", "cannot load /nowhere"),
        ("--device=cuda:99", "torch cannot use cuda:99"),
    ],
)
def test_what_cannot_be_tuned_is_one_line_of_error(safetensors, tmp_path, flag, message):
    (earlier := tmp_path / "adapter.gguf").touch()
    result = tune("--model", safetensors, "--length=8", "--out", tmp_path, "--force", flag)
    [line] = without_progress(result.stderr)
    assert (result.exit_code, message in line, earlier.exists()) == (1, True, True)
