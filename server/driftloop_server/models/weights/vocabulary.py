"""Writes a Hugging Face tokenizer as GGUF metadata, after checking it against the original."""

from pathlib import Path

import gguf
import llama_cpp as llama
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama import native
from driftloop_server.models.llama.tokenizer import Tokenizer

# llama.cpp has its splitting rules built in, by name. The first that agrees on the probe is used.
_SPLITTERS = ("smollm", "llama-bpe", "gpt-2", "deepseek-coder", "deepseek-llm", "qwen2", "tekken")
_PROBE = (
    'def scale_all(xs, n=1234567):\n    """It\'s 3.14; DON\'T we\'LL?!"""\n\n\n'
    "\tif x[0]   >= 10:\r\n        return  [2**31,   42,\n    7]  # camelCase/HTTP2\n \n"
    "    self._x.y(-1e-9)...\n\n12 000 naïve café, Привет 你好 (a+b) _private $5 end."
)


class Vocabulary:
    def __init__(self, folder: Path, size: int) -> None:
        self._is_sentencepiece = (folder / "tokenizer.model").exists()
        # A model's own class in transformers may drop splitting rules that its file states.
        as_stated = (folder / "tokenizer.json").exists() and not self._is_sentencepiece
        reader = PreTrainedTokenizerFast if as_stated else AutoTokenizer
        self._original = reader.from_pretrained(folder, trust_remote_code=False)
        self._special = gguf.SpecialVocab(folder, not self._is_sentencepiece, n_vocab=size)
        begins = self._original("a").input_ids[:1] == [self._original.bos_token_id]
        self._special.add_special_token = {"bos": begins, "eos": False}
        self._special.chat_template = self._original.chat_template

        known: dict[int, tuple[bytes, float, gguf.TokenType]]
        if self._is_sentencepiece:
            known = dict(enumerate(gguf.SentencePieceVocab(folder).sentencepiece_tokens()))
        else:
            words = self._original.get_vocab().items()
            known = {id_: (word.encode(), 0.0, gguf.TokenType.NORMAL) for word, id_ in words}
        for id_, token in self._original.added_tokens_decoder.items():
            kind = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
            known[id_] = (token.content.encode(), 0.0, kind)
        self._tokens = [
            known.get(id_, (f"[PAD{id_}]".encode(), 0.0, gguf.TokenType.UNUSED))
            for id_ in range(size)
        ]

    def add_to(self, writer: gguf.GGUFWriter, scratch: Path) -> None:
        wanted = self._original(_PROBE, add_special_tokens=False).input_ids
        for splitter in ("default",) if self._is_sentencepiece else _SPLITTERS:
            if self._probe_tokens(splitter, scratch) == wanted:
                return self._write(writer, splitter)
        raise ModelLoadError(
            "llama.cpp would split text unlike this model's tokenizer. Name a GGUF"
        )

    def _write(self, writer: gguf.GGUFWriter, splitter: str) -> None:
        words, scores, kinds = zip(*self._tokens, strict=True)
        writer.add_tokenizer_model("llama" if self._is_sentencepiece else "gpt2")
        writer.add_tokenizer_pre(splitter)
        writer.add_token_list(words)
        writer.add_token_types(kinds)
        if self._is_sentencepiece:
            writer.add_token_scores(scores)
        self._special.add_to_gguf(writer, quiet=True)

    def _probe_tokens(self, splitter: str, scratch: Path) -> list[int]:
        writer = gguf.GGUFWriter(scratch, "llama")
        self._write(writer, splitter)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        weights = native.load_weights(scratch, vocabulary_only=True)
        try:
            return Tokenizer(weights).tokens(_PROBE)
        finally:
            llama.llama_model_free(weights)
