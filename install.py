"""Installs driftloop from this checkout into `.venv`, on any system. It needs only Python.

It uses uv if that is on the PATH, and otherwise pip. CMAKE_ARGS adds to llama.cpp's options.
That and --cuda are remembered until they are given otherwise.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
BUILT_WITH = ROOT / ".venv" / "llama-build.json"
UV = shutil.which("uv")
LLAMA = "llama-cpp-python"
TORCH_CPU_INDEX = os.environ.get("TORCH_CPU_INDEX", "https://download.pytorch.org/whl/cpu")
_PROGRESS = re.compile(r"\[(\d+/\d+| *\d+%)\] (Building|Linking)")  # from Ninja or Make
_PROGRESS_SECONDS = 10


class InstallError(Exception):
    """The installer failed, and this holds the end of its output."""


class Build(NamedTuple):
    """These are the choices that llama.cpp is compiled with."""

    cuda: bool = False
    cmake_args: str = ""


PLAIN = Build()


def install(*arguments: str, build: Build = PLAIN) -> None:
    """Runs uv or pip, and shows only how far llama.cpp has compiled."""
    installer = (
        [UV, "pip", "install", "--python", str(PYTHON)]
        if UV
        else [str(PYTHON), "-m", "pip", "install", "--no-compile"]  # most is never imported
    )
    lines: list[str] = []
    shown_at = 0.0
    with subprocess.Popen(
        [*installer, "--verbose", "--constraint", "constraints.txt", *arguments],
        cwd=ROOT,
        env=environment(build),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            if not line.startswith("DEBUG"):
                lines.append(line)
            done = _PROGRESS.search(line)
            if done and time.time() - shown_at > _PROGRESS_SECONDS:
                print(f"Compiling llama.cpp: {done[1].strip()}", flush=True)
                shown_at = time.time()
    if process.returncode:
        raise InstallError("".join(lines[-40:]))


def environment(build: Build) -> dict[str, str]:
    options = [
        f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={(ROOT / 'llama.cmake').as_posix()}",
        "-DLLAVA_BUILD=OFF",
    ]
    if build.cuda:
        options += ["-DGGML_CUDA=ON", f"-DCMAKE_CUDA_COMPILER={Path(find_nvcc()).as_posix()}"]
    defaults = {
        "CMAKE_ARGS": build.cmake_args,
        "CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count() or 1),
        "SKBUILD_CMAKE_ARGS": ";".join(options),
        "SKBUILD_CMAKE_VERBOSE": "false",
    }
    if links := os.environ.get("PIP_FIND_LINKS"):
        defaults["UV_FIND_LINKS"] = ",".join(links.split())
    return defaults | dict(os.environ)


def find_nvcc() -> str:
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"))
    compiler = os.environ.get("CUDACXX", "nvcc")
    if found := shutil.which(compiler) or shutil.which(compiler, path=toolkit / "bin"):
        return found
    sys.exit("--cuda needs NVIDIA's CUDA Toolkit. Put its nvcc on the PATH, or name it in CUDACXX.")


def install_torch(*, cuda: bool) -> None:
    """Takes torch without CUDA unless that is wanted, since its libraries are several gigabytes."""
    if sys.platform != "linux":
        return  # PyPI's has no CUDA there
    constraints = (ROOT / "constraints.txt").read_text("utf-8").split()
    wanted = next(line for line in constraints if line.startswith("torch=="))
    if cuda:
        install(wanted.replace("==", "==="))  # which an installed +cpu build does not satisfy
        return
    for source in ([], ["--index-url", TORCH_CPU_INDEX]):
        try:
            install("--no-deps", *source, f"{wanted}+cpu")
        except InstallError:
            continue
        return
    print("No CPU build of torch is in reach, so this takes the larger one with CUDA.", flush=True)


def read_last_build() -> Build:
    try:
        return Build(*json.loads(BUILT_WITH.read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        return PLAIN


def install_llama(build: Build) -> None:
    arguments = ["--no-deps", LLAMA]
    if build != PLAIN:  # a cached or published wheel would lack these choices
        arguments += ["--no-cache-dir", "--no-binary", LLAMA]
    if build != read_last_build():
        arguments.append("--force-reinstall")
    install(*arguments, build=build)
    BUILT_WITH.write_text(json.dumps(build), "utf-8")


def install_all(extras: str, build: Build) -> None:
    import tomllib

    if build.cuda:
        find_nvcc()  # before gigabytes are downloaded
    if not PYTHON.exists():
        venv.create(PYTHON.parents[1], with_pip=not UV, symlinks=os.name != "nt")
    print(f"Installing with {'uv' if UV else 'pip'}. The first time takes minutes.", flush=True)
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]

    def install_the_rest() -> None:
        install_torch(cuda=build.cuda)
        install(*(each for each in needed if not each.startswith(LLAMA)))

    # pip downloads while llama.cpp compiles. uv lets one command at a time change an environment.
    with ThreadPoolExecutor(1 if UV else 2) as threads:
        jobs = threads.submit(install_llama, build), threads.submit(install_the_rest)
        for job in jobs:
            job.result()
    install("--editable", f".[{extras}]" if extras else ".")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cuda", action=argparse.BooleanOptionalAction, help="build for NVIDIA's GPUs"
    )
    parser.add_argument("--extras", default="", help="such as tune, or ray,inspect")
    arguments = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036 - any Python may run this script
        sys.exit("driftloop needs Python 3.11 or later.")
    last = read_last_build()
    cuda = last.cuda if arguments.cuda is None else arguments.cuda
    try:
        install_all(arguments.extras, Build(cuda, os.environ.get("CMAKE_ARGS", last.cmake_args)))
    except InstallError as error:
        sys.exit(f"{error}\nThe install failed. If that was in llama.cpp, it needs a C++ compiler.")
    print(f"Installed. Try: {PYTHON.with_name('driftloop').relative_to(ROOT)} run")


if __name__ == "__main__":
    main()
