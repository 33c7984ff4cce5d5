"""Installs driftloop from this checkout into `.venv`, on any system. It needs only Python.

It uses uv if that is on the PATH, and otherwise pip. CMAKE_ARGS adds to llama.cpp's options.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
UV = shutil.which("uv")
LLAMA = "llama-cpp-python"
TORCH_CPU_INDEX = os.environ.get("TORCH_CPU_INDEX", "https://download.pytorch.org/whl/cpu")
_PROGRESS = re.compile(r"\[(\d+/\d+| *\d+%)\] (Building|Linking)")  # from Ninja or Make
_PROGRESS_SECONDS = 10


class InstallError(Exception):
    """The installer failed, and this holds the end of its output."""


def install(*arguments: str, cuda: bool = False) -> None:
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
        env=environment(cuda=cuda),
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


def environment(*, cuda: bool) -> dict[str, str]:
    options = [
        f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={(ROOT / 'llama.cmake').as_posix()}",
        "-DLLAVA_BUILD=OFF",
    ]
    if cuda:
        options.append("-DGGML_CUDA=ON")
    defaults = {
        "CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count() or 1),
        "SKBUILD_CMAKE_ARGS": ";".join(options),
        "SKBUILD_CMAKE_VERBOSE": "false",
    }
    if links := os.environ.get("PIP_FIND_LINKS"):
        defaults["UV_FIND_LINKS"] = ",".join(links.split())
    return defaults | dict(os.environ)


def install_cpu_torch() -> None:
    """Takes torch from wherever it comes without CUDA, whose libraries are several gigabytes."""
    if sys.platform != "linux":
        return  # PyPI's has no CUDA there
    constraints = (ROOT / "constraints.txt").read_text("utf-8").split()
    wanted = next(line for line in constraints if line.startswith("torch==")) + "+cpu"
    for source in ([], ["--index-url", TORCH_CPU_INDEX]):
        try:
            install("--no-deps", *source, wanted)
        except InstallError:
            continue
        return
    print("No CPU build of torch is in reach, so this takes the larger one with CUDA.", flush=True)


def install_all(extras: str, *, cuda: bool) -> None:
    import tomllib

    if not PYTHON.exists():
        venv.create(PYTHON.parents[1], with_pip=not UV, symlinks=os.name != "nt")
    print(f"Installing with {'uv' if UV else 'pip'}. The first time takes minutes.", flush=True)
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]

    def install_the_rest() -> None:
        if not cuda:
            install_cpu_torch()
        install(*(each for each in needed if not each.startswith(LLAMA)))

    # pip downloads while llama.cpp compiles. uv lets one command at a time change an environment.
    with ThreadPoolExecutor(1 if UV else 2) as threads:
        # A cached build of llama.cpp would lack CUDA.
        afresh = ["--force-reinstall", "--no-cache-dir"] if cuda else []
        jobs = (
            threads.submit(install, "--no-deps", *afresh, LLAMA, cuda=cuda),
            threads.submit(install_the_rest),
        )
        for job in jobs:
            job.result()
    install("--editable", f".[{extras}]" if extras else ".")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", action="store_true", help="build for NVIDIA's GPUs")
    parser.add_argument("--extras", default="", help="such as tune, or ray,inspect")
    arguments = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036 - any Python may run this script
        sys.exit("driftloop needs Python 3.11 or later.")
    try:
        install_all(arguments.extras, cuda=arguments.cuda)
    except InstallError as error:
        sys.exit(f"{error}\nThe install failed. llama.cpp needs a C++ compiler.")
    print(f"Installed. Try: {PYTHON.with_name('driftloop').relative_to(ROOT)} run")


if __name__ == "__main__":
    main()
