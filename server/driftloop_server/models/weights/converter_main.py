"""Runs llama.cpp's converter, and keeps it from running any code that comes with a model.

It has a process of its own, because it needs llama.cpp's version of the gguf package. The first
argument is the converter's folder, and the rest are its own. It ends when its input closes.
"""

import os
import sys
import threading
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.pipes import take_standard_streams

_NEEDS_CODE = "it needs code from its own repository, which driftloop never runs. Name a GGUF"


def main() -> NoReturn:
    parent, _ = take_standard_streams()
    threading.Thread(target=_exit_with, args=[parent], daemon=True).start()
    folder = Path(sys.argv.pop(1))
    sys.path[:0] = [str(folder), str(folder / "gguf-py")]
    try:
        forbid_model_code()
        _accept_usual_splitters()
        import_module("convert_hf_to_gguf").main()
    except SystemExit:  # it has logged why
        os._exit(1)
    except Exception as error:
        print(f"\n{_explain(error)}", file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)


def forbid_model_code() -> None:
    """The converter trusts the tokenizer's code of some architectures, and unpickles for others."""
    import torch
    import transformers
    from transformers import dynamic_module_utils

    def refuse(*_: object, **__: object) -> NoReturn:
        raise ModelLoadError(_NEEDS_CODE)

    def load_untrusted(load: Any, *arguments: object, **options: object) -> object:
        return load(*arguments, **(options | {"trust_remote_code": False}))

    torch.load = refuse
    dynamic_module_utils.get_cached_module_file = refuse
    dynamic_module_utils.get_class_in_module = refuse
    # Many such models need no code of their own by now, and so still convert.
    tokenizer = transformers.AutoTokenizer
    tokenizer.from_pretrained = partial(load_untrusted, tokenizer.from_pretrained)


def _accept_usual_splitters() -> None:
    text_model = import_module("conversion").TextModel
    recognise = text_model.get_vocab_base_pre

    def recognise_or_find(model: Any, tokenizer: Any) -> object:
        try:
            return recognise(model, tokenizer)
        except NotImplementedError:
            from driftloop_server.models.weights.splitter import find_splitter

            # llama.cpp would otherwise guess this from the rule's name.
            begins = tokenizer.encode("a")[:1] == [tokenizer.bos_token_id]
            model.gguf_writer.add_add_bos_token(begins)
            return find_splitter(model.dir_model, model.fname_out.with_name("words.gguf"))

    text_model.get_vocab_base_pre = recognise_or_find


def _explain(error: Exception) -> str:
    if isinstance(error, ModelLoadError):
        return str(error)
    if "trust_remote_code" in str(error) or "custom code" in str(error):
        return _NEEDS_CODE
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _exit_with(parent: BinaryIO) -> NoReturn:
    parent.read()
    os._exit(1)


if __name__ == "__main__":
    main()
