import json
import os
from contextlib import closing
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.disk_cache import DiskCache
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.models.caching_backend import CachingBackend
from driftloop_server.models.llama import native
from driftloop_server.models.llama.model import LlamaModel
from driftloop_server.models.scorers.encoder import SentenceEncoder
from driftloop_server.models.weights.conversion_cache import converted
from generating import replies, watching, without_shortcuts

STORY = Prompt("Tell a story about a fox.", "Once upon a time")
SHORT = Sampling(max_tokens=16)


@pytest.fixture
def load(safetensors, cache):
    def load(quantization="Q8_0", **settings):
        path = converted(safetensors, quantization, cache, name="the model")
        return closing(LlamaModel(path, Settings(context=1024, **settings)))

    return load


def test_a_greedy_reply_is_the_one_transformers_gives(load, safetensors):
    with load("F32", parallel=1) as model:
        [reply] = replies(model, (STORY, SHORT))
        prompt = model.tokenizer.prompt_tokens(STORY)
    original = AutoModelForCausalLM.from_pretrained(safetensors, dtype=torch.float32)
    tokens = original.generate(torch.tensor([prompt]), max_new_tokens=16, do_sample=False)
    assert reply.text == AutoTokenizer.from_pretrained(safetensors).decode(tokens[0, len(prompt) :])
    assert (reply.truncated, reply.prompt_tokens, reply.tokens) == (True, len(prompt), 16)


@pytest.mark.slow
@pytest.mark.parametrize("quantization", ["Q8_0", "Q4_0", "Q4_K_M"])
def test_no_bit_of_any_logit_depends_on_what_shares_the_batch(load, quantization):
    # More requests than slots, so that slots are reused, and one prompt of many passes.
    requests = [
        (
            Prompt(f"Tell a {'very ' * (130 if n == 3 else n)}long story about {n} foxes."),
            Sampling(max_tokens=8 + n, temperature=n % 2, seed=n),
        )
        for n in range(8)
    ]
    with load(quantization, parallel=1, threads=1) as model, watching() as alone:
        expected = replies(without_shortcuts(model), *requests)
    with (
        load(quantization, parallel=6, threads=min(2, len(os.sched_getaffinity(0)))) as model,
        watching() as together,
    ):
        assert replies(model, *reversed(requests)) == expected[::-1]
    assert together.logits == alone.logits
    assert alone.logits.total() == sum(reply.tokens for reply in expected)


def test_a_stop_that_spans_tokens_ends_the_reply_and_is_never_streamed(load):
    pieces = []

    async def keep(text):
        pieces.append(text)

    with load() as model:
        [whole] = replies(model, (STORY, SHORT))
        stop = whole.text[12:25]
        [cut] = replies(model, (replace(STORY, stop=("no such text", stop)), SHORT, keep))
    assert (cut.text, cut.truncated) == (whole.text[:12], False)
    assert "".join(pieces) == cut.text


def test_the_cache_replays_only_the_same_model_prompt_and_sampling(load, tiny, tmp_path):
    store, hot = DiskCache(tmp_path / "replies"), Sampling(max_tokens=4, temperature=1)
    others = [
        (STORY, replace(hot, seed=1)),
        (STORY, replace(hot, max_tokens=5)),
        (replace(STORY, stop=("a",)), hot),
        (replace(STORY, prefill="Once"), hot),
    ]
    with load() as model:
        [first] = replies(CachingBackend("m", model, store), (STORY, hot))
        again, *rest = replies(CachingBackend("m", model, store), (STORY, hot), *others)
    with closing(LlamaModel(tiny, Settings())) as model:
        rest += replies(CachingBackend("m", model, store), (STORY, hot))
        (tmp_path / "damaged").write_text("not a database" * 100)
        unaided = replies(CachingBackend("m", model, DiskCache(tmp_path / "damaged")), (STORY, hot))
    assert again == replace(first, cached=True)
    assert not any(reply.cached for reply in [first, *rest])
    assert unaided == rest[-1:]


@pytest.mark.skipif(native.llama.llama_supports_gpu_offload(), reason="this build has a GPU")
@pytest.mark.parametrize("asked", [{"gpu_layers": -1}, {"gpu_device": 0}])
def test_asking_a_cpu_build_for_a_gpu_is_an_error(load, asked):
    with pytest.raises(ModelLoadError, match="needs a GPU"):
        load(**asked)


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch has a GPU")
@pytest.mark.parametrize("device", ["cuda", "gpu"])
def test_so_is_a_device_that_the_encoder_cannot_have(device):
    with pytest.raises(ModelLoadError, match=f"cannot load the encoder .* on {device}: "):
        SentenceEncoder(Settings.encoder, device)


def test_an_encoder_that_would_get_random_weights_is_refused(tmp_path):
    SentenceEncoder(Settings.encoder, "cpu")._model.save(str(tmp_path))
    config = json.loads((tmp_path / "config.json").read_text())
    config |= {"architectures": ["OwnBert"], "auto_map": {"AutoModel": "own.OwnBert"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelLoadError, match="needs code of its own"):
        SentenceEncoder(str(tmp_path), "cpu")
