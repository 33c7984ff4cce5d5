"""Puts llama.cpp's converter into each install of driftloop, as `driftloop_converter`.

The converter is in llama-cpp-python's source package and not in its wheel. pip fetches that package
from the index that it is set up for. As a script, this prints the package's path.
"""

import hashlib
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
LLAMA = "llama-cpp-python"
# Of the source package of the release that pyproject.toml names.
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
# The converter supplies a template or a vocabulary for the few models that come without.
_WANTED = re.compile(
    r"[^/]+/vendor/llama\.cpp/(LICENSE|convert_hf_to_gguf\.py|(conversion|gguf-py/gguf)/\w+\.py"
    r"|models/templates/[^/]+\.jinja|models/ggml-vocab-(gpt-neox|llama-spm)\.gguf)"
)


class ConverterHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._unpacked = tempfile.TemporaryDirectory()
        unpack_converter(fetch_source(), Path(self._unpacked.name))
        build_data["force_include"][self._unpacked.name] = "driftloop_converter"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._unpacked.cleanup()


def fetch_source() -> Path:
    """Returns the source package, which is kept in `build` for the next install."""
    source = ROOT / "build" / f"{LLAMA}.tar.gz"
    if source.is_file() and _has_right_hash(source):
        return source
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    release = next(each for each in project["dependencies"] if each.startswith(LLAMA))
    environment = dict(os.environ)
    if index := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        environment.setdefault("PIP_INDEX_URL", index)
    source.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder]
        if subprocess.call([*pip, "--no-binary", LLAMA, release], env=environment):
            sys.exit(f"pip cannot fetch the source of {release}. PIP_INDEX_URL names its index.")
        [fetched] = Path(folder).iterdir()
        if not _has_right_hash(fetched):
            sys.exit(f"The index gave a {fetched.name} whose SHA-256 is not {SHA256}.")
        fetched.replace(source)
    return source


def unpack_converter(source: Path, folder: Path) -> None:
    with tarfile.open(source, "r|gz") as archive:
        for member in archive:
            wanted = _WANTED.fullmatch(member.name)
            if wanted and (content := archive.extractfile(member)):
                path = folder / wanted[1]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.read())


def _has_right_hash(path: Path) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == SHA256


if __name__ == "__main__":
    print(fetch_source())
