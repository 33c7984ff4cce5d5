"""What a token costs outside the model, in driftloop and in llama-server.

The model has next to no weights and 152,000 tokens, so its passes are as quick as a GPU's.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
from study_sides import LlamaServer

from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.settings import FEW_SLOTS, Settings
from driftloop_server.models.llama.model import LlamaModel
from driftloop_server.models.llama.sampler import Sampler

WORDS, WIDTH, TOKENS = 152_000, 32, 128
SAMPLINGS = {"greedy": (0, 1), "temperature 0.8": (0.8, 1), "and top-p 0.95": (0.8, 0.95)}


def write_model(path, spread):
    """Writes a model that never ends a reply, and whose logits have that standard deviation."""
    writer, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(1)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    words = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = [gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.BYTE] * 256
    writer.add_tokenizer_model("llama")
    writer.add_token_list(words + [f"w{n}" for n in range(len(words), WORDS)])
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * (WORDS - len(kinds)))
    layer = "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"
    tensors = {f"blk.0.{name}": random.normal(0, 0.2, (WIDTH, WIDTH)) for name in layer}
    tensors |= {
        name: np.ones(WIDTH) for name in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm")
    }
    tensors["token_embd"] = random.normal(0, 1, (WORDS, WIDTH))
    tensors["output"] = random.normal(0, spread / WIDTH**0.5, (WORDS, WIDTH))
    tensors["output"][: len(words)] = 0
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def ours(model, prompts, sampling):
    async def all_at_once():
        calls = (model.generate(each, sampling.at(each.message)) for each in prompts)
        return sum(reply.tokens for reply in await asyncio.gather(*calls))

    return asyncio.run(all_at_once())


def theirs(server, prompts, sampling):
    settings = {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": 1}
    settings["samplers"] = ["top_k"] if sampling.greedy else ["temperature", "top_p"]

    def tokens_in_reply(prompt):
        body = {"prompt": server.tokenizer.prompt_tokens(prompt), "n_predict": TOKENS, **settings}
        return server.ask("completion", json.dumps(body).encode())["tokens_predicted"]

    with ThreadPoolExecutor(len(prompts)) as threads:
        return sum(threads.map(tokens_in_reply, prompts))


def sampling_alone(rows, sampling):
    sampler = Sampler(sampling)
    return len([sampler.choose(row) for row in [*rows] * 16])


def milliseconds_a_token(side, *given):
    began = time.perf_counter()
    tokens = side(*given)
    return 1000 * (time.perf_counter() - began) / tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-server", required=True, help="the program")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--spread", type=float, default=4, help="the logits' standard deviation")
    options = parser.parse_args()
    rows = np.random.default_rng(0).normal(0, options.spread, (16, WORDS)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        options.gguf = Path(folder, "empty.gguf")
        write_model(options.gguf, options.spread)
        (server := LlamaServer(options)).start()
        model = LlamaModel(options.gguf, Settings(threads=options.threads))
        with closing(model), server.process:
            try:
                for name, (temperature, top_p) in SAMPLINGS.items():
                    sampling = Sampling(temperature=temperature, top_p=top_p, max_tokens=TOKENS)
                    rounds = []
                    for number in range(options.rounds):
                        prompts = [Prompt(f"{name} {number} {n}") for n in range(FEW_SLOTS)]
                        sides = (
                            (sampling_alone, rows),
                            (ours, model, prompts),
                            (theirs, server, prompts),
                        )
                        rounds.append([milliseconds_a_token(*side, sampling) for side in sides])
                    alone, here, there = map(statistics.median, zip(*rounds, strict=True))
                    print(
                        f"{name}: sampling {alone:.2f} ms a token, driftloop in all {here:.2f}, "
                        f"llama-server {there:.2f}, which is {there / here:.2f} times as long"
                    )
            finally:
                server.process.terminate()


if __name__ == "__main__":
    main()
