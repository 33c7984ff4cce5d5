"""Chooses the GGUF that a tag, such as `Q4_K_M` or `UD-Q4_K_XL`, names among a model's files."""

import re
from collections.abc import Iterable

from driftloop_server.core.errors import ModelLoadError

DEFAULT_QUANTIZATION = "Q8_0"
_UNTAGGED = DEFAULT_QUANTIZATION, "Q4_K_M"
# What lies beside a model: projectors, draft models and importance matrices.
_DRAFT = "(mtp|dflash|eagle3|dspark|draft)"
_HELPER = re.compile(rf"mmproj|(^|/)({_DRAFT}[-/]|imatrix[^/]*$)", re.IGNORECASE)
_MAY_BE_DRAFT = re.compile(rf"[-._]{_DRAFT}[-._][^/]*$", re.IGNORECASE)
_FILE_TYPE = re.compile(r"[-._/](I?Q\d|B?FP?\d)", re.IGNORECASE)
_PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")


def ggufs_among(files: Iterable[str]) -> list[str]:
    """Returns the GGUFs that are models."""
    ggufs = sorted(file for file in files if file.endswith(".gguf") and not _is_helper(file))
    # Where every name has such a word, it is part of the model's own.
    return [file for file in ggufs if not _MAY_BE_DRAFT.search(file)] or ggufs


def _is_helper(file: str) -> bool:
    is_matrix = "imatrix" in file.lower() and not _FILE_TYPE.search(file)
    return is_matrix or bool(_HELPER.search(file))


def chosen(files: Iterable[str], tag: str | None, name: str) -> list[str]:
    """Returns the one file that the tag names, or all its parts, or nothing.

    A tag may also be a file's own name. Without one, it takes the usual quantization that is
    there, or the only model.
    """
    is_file_name = bool(tag and tag.endswith(".gguf"))
    models = _models(sorted(files) if is_file_name else ggufs_among(files))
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


def _models(ggufs: Iterable[str]) -> dict[str, list[str]]:
    """Groups the parts of each model, and leaves out a model that lacks one.

    If a model is there both whole and in parts, the whole file is taken.
    """
    parts: dict[str, list[str]] = {}
    for file in ggufs:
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
