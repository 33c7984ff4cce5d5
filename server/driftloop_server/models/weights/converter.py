"""Converts safetensors to GGUF with llama.cpp's own converter, which hatch_build.py installs."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.weights.choice import CONVERTED_FROM

_TEXT_MODELS = re.compile(r"^TEXT_MODEL_MAP\b.*?^}", re.DOTALL | re.MULTILINE)
_ARCHITECTURE_AND_MODULE = re.compile(r'"([^"]+)": "(\w+)"')
_NOT_DECODERS = "bert", "t5"  # modules of the converter
_ALWAYS_SILU = "llama", "mistral", "qwen2", "qwen3"  # as llama.cpp computes them


class Weights(NamedTuple):
    """These say how many weights a model has, and which float type holds them unchanged."""

    number: int
    float_type: str


def require_convertible(folder: Path, name: str) -> dict[str, Any]:
    """Returns the folder's config.json, unless that alone shows that it cannot be converted."""
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
        architectures = list(_list_architectures(config))
        method = (config.get("quantization_config") or {}).get("quant_method", "fp8")
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        architectures = []
    if not architectures:
        raise ModelLoadError(
            f"{name} has no config.json that names an architecture. For a GGUF, name the file"
        )
    # Importing this list would import torch, which takes seconds.
    source = (_find_converter() / "conversion" / "__init__.py").read_text("utf-8")
    known = dict(_ARCHITECTURE_AND_MODULE.findall(_TEXT_MODELS.findall(source)[0]))
    modules = [known[each] for each in architectures if each in known]
    if not modules:
        raise ModelLoadError(
            f"{name} has the architecture {architectures[0][:80]}, which this release of llama.cpp "
            "does not know. Serve it elsewhere, and name its endpoint"
        )
    if modules[0] in _NOT_DECODERS:
        raise ModelLoadError(f"{name} is a {architectures[0]}. Only decoder-only models run here")
    if method != "fp8":
        raise ModelLoadError(
            f"{name} is already quantized, with {method}. Name its original weights, or a GGUF"
        )
    activation = config.get("hidden_act", "silu")
    if config.get("model_type") in _ALWAYS_SILU and activation not in ("silu", "swish"):
        raise ModelLoadError(f"{name} uses {activation}, and llama.cpp would compute SiLU instead")
    return config


def _list_architectures(config: dict[str, Any]) -> Iterator[str]:
    """Yields each name that the converter may go by. A multimodal model nests its text model."""
    yield from map(str, config.get("architectures") or [])
    if "ssm_cfg" in config:
        yield f"{config['ssm_cfg'].get('layer', 'Mamba')}ForCausalLM"
    for part in config.values():
        if isinstance(part, dict):
            yield from _list_architectures(part)
    if "model_type" in config:
        yield str(config["model_type"])


def list_inputs(folder: Path) -> list[Path]:
    files = (path for path in folder.iterdir() if CONVERTED_FROM.fullmatch(path.name))
    return sorted(filter(Path.is_file, files))


def count_weights(folder: Path, name: str) -> Weights:
    from safetensors import SafetensorError, safe_open

    by_type = Counter[str]()
    for path in folder.glob("model*.safetensors"):
        try:
            with safe_open(path, framework="numpy") as shard:
                for tensor in map(shard.get_slice, shard.keys()):
                    by_type[tensor.get_dtype()] += math.prod(tensor.get_shape())
        except SafetensorError as error:
            raise ModelLoadError(f"{name} has a damaged {path.name}: {error}") from None
    if not by_type:
        raise ModelLoadError(f"{name} has no model.safetensors")
    [(usual, _)] = by_type.most_common(1)
    return Weights(by_type.total(), usual if usual in ("F32", "F16") else "BF16")


def write_gguf(folder: Path, target: Path, float_type: str, name: str) -> None:
    """Converts the folder. The target's own folder is scratch space."""
    scratch = target.parent.absolute()
    # The converter sees only the files that the cache's key covers, and none of them is code.
    inputs = scratch / "inputs" / _name_model(folder)
    inputs.mkdir(parents=True)
    for path in list_inputs(folder):
        try:
            (inputs / path.name).symlink_to(path.resolve())
        except OSError:  # Windows lets few users make links
            shutil.copyfile(path, inputs / path.name)
    command = [sys.executable, "-P", "-m", f"{__package__}.converter_main", str(_find_converter())]
    command += [
        str(inputs),
        f"--outfile={scratch / target.name}",
        f"--outtype={float_type.lower()}",
    ]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, "HF_HUB_OFFLINE": "1"},
        errors="replace",
    ) as process:
        assert process.stderr
        last_line = process.stderr.read().strip().rpartition("\n")[2]
        status = process.wait()
    if status:
        cause = last_line.removeprefix("ERROR:hf-to-gguf:").replace(f"{inputs}{os.sep}", "")
        if status != 1:
            cause = f"its process ended with status {status}. Memory may have run out"
        raise ModelLoadError(f"llama.cpp cannot convert {name}: {cause}")


def _name_model(folder: Path) -> str:
    """Returns the repository's name, or the folder's. llama.cpp tells a few models by it."""
    folder = folder.resolve()
    if folder.parent.name == "snapshots":
        return folder.parents[1].name.rpartition("--")[2] or "model"
    return folder.name


def _find_converter() -> Path:
    spec = find_spec("driftloop_converter")
    if not spec or not spec.submodule_search_locations:
        raise ModelLoadError(
            "this install lacks llama.cpp's converter. Install driftloop again, which in a "
            "checkout is `python3 install.py`"
        )
    return Path(next(iter(spec.submodule_search_locations)))
