"""Finds which of llama.cpp's rules for splitting text fits a tokenizer that it does not know.

Its converter knows published tokenizers by a hash of their tokens, so an added token or a
vocabulary of one's own makes one unknown, even where the rule is a usual one.
"""

from pathlib import Path

import gguf
import llama_cpp as llama
import tokenizers

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama import native
from driftloop_server.models.llama.tokenizer import Tokenizer

_SPLITTERS = ("smollm", "llama-bpe", "gpt-2", "deepseek-coder", "deepseek-llm", "qwen2", "tekken")
_PROBE = (
    'def scale_all(xs, n=1234567):\n    """It\'s 3.14; DON\'T we\'LL?!"""\n\n\n'
    "\tif x[0]   >= 10:\r\n        return  [2**31,   42,\n    7]  # camelCase/HTTP2\n \n"
    "    self._x.y(-1e-9)...\n\n12 000 naïve café, Привет 你好 (a+b) _private $5 end."
)


def find_splitter(folder: Path, scratch: Path) -> str:
    """Returns the first rule that gives the same tokens as the folder's `tokenizer.json`."""
    if (folder / "tokenizer.json").is_file():
        original = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        wanted = original.encode(_PROBE, add_special_tokens=False).ids
        size = max(original.get_vocab().values()) + 1
        words = [original.id_to_token(id_) or f"[PAD{id_}]" for id_ in range(size)]
        kinds = [gguf.TokenType.NORMAL] * size
        for id_ in original.get_added_tokens_decoder():
            kinds[id_] = gguf.TokenType.USER_DEFINED
        special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=size)
        special.chat_template = None
        for splitter in _SPLITTERS:
            writer = gguf.GGUFWriter(scratch, "llama")
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre(splitter)
            writer.add_token_list(words)
            writer.add_token_types(kinds)
            special.add_to_gguf(writer, quiet=True)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.close()
            if _tokenize_probe(scratch) == wanted:
                return splitter
    raise ModelLoadError("llama.cpp would split text unlike this model's tokenizer. Name a GGUF")


def _tokenize_probe(vocabulary: Path) -> list[int]:
    weights = native.load_weights(vocabulary, vocabulary_only=True)
    try:
        return Tokenizer(weights).tokens(_PROBE)
    finally:
        llama.llama_model_free(weights)
