"""Chooses the GGUF that a tag, such as `Q4_K_M` or `UD-Q4_K_XL`, names among a model's files."""

import re
from collections.abc import Iterable

from driftloop_server.core.errors import ModelLoadError

DEFAULT_QUANTIZATION = "Q8_0"
_UNTAGGED = DEFAULT_QUANTIZATION, "Q4_K_M"
# What lies beside a model: projectors, draft models and importance matrices.
_HELPER = re.compile(r"mmproj|(^|/)(mtp-|dflash-|eagle3-|dspark-|imatrix)[^/]*$")
_PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")


def ggufs_among(files: Iterable[str]) -> list[str]:
    return sorted(file for file in files if file.endswith(".gguf") and not _HELPER.search(file))


def chosen(files: Iterable[str], tag: str | None, name: str) -> list[str]:
    """Returns the one file that the tag names, or all its parts, or nothing.

    A tag may also be a file's own name. Without one, it takes the usual quantization that is
    there, or the only model.
    """
    models = _models(files)
    for wanted in [tag] if tag else _UNTAGGED:
        if found := _matching(models, wanted):
            break
    else:
        found = [] if tag or len(models) > 1 else list(models)
    if len(found) > 1:
        raise ModelLoadError(
            f"{name} has several {tag or DEFAULT_QUANTIZATION} files: {', '.join(found)}. "
            "Put one's name after the colon"
        )
    return models[found[0]] if found else []


def _models(files: Iterable[str]) -> dict[str, list[str]]:
    """Groups the parts of each model, and leaves out a model that lacks one.

    If a model is there both whole and in parts, the whole file is taken.
    """
    parts: dict[str, list[str]] = {}
    for file in ggufs_among(files):
        parts.setdefault(_PART.sub("", file), []).append(file)
    return {
        model: [model] if model in found else found
        for model, found in parts.items()
        if model in found or _PART.findall(found[0]) == [f"{len(found):05}"]
    }


def _matching(models: Iterable[str], tag: str) -> list[str]:
    tag = re.escape(_PART.sub("", tag).removesuffix(".gguf"))
    # `Q4_K_M` means the plain file before `UD-Q4_K_M`, and either before `Q4_K_M-imat`.
    for pattern in (
        rf"^{tag}\.gguf$",
        rf"(^|[-./_])(?<!UD-){tag}\.gguf$",
        rf"-{tag}\.gguf$",
        rf"(^|[-./_]){tag}[-.][^/]*$",
    ):
        if found := [model for model in models if re.search(pattern, model, re.IGNORECASE)]:
            return found
    return []
