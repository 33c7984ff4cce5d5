"""Finds the parts of GCC, and builds the runtime and the precompiled headers with it."""

import logging
import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from driftloop_sandbox.errors import ToolchainError
from driftloop_sandbox.kernel.tools import built, command_output, list_shared_objects

_OLDEST = 9
_INSTALL = f"install GCC {_OLDEST} or later (`apt install g++` on Debian and Ubuntu)"
_RUNTIME = Path(__file__).with_name("runtime")
_FLAGS = ("-std=c++17", "-fPIC", "-fno-keep-static-consts")
_BRIEF_ERRORS = ("-fno-diagnostics-show-caret", "-fdiagnostics-color=never")
# Collecting garbage would walk the whole precompiled header, and by default depends on the machine.
_COLLECT_LATE = ("--param=ggc-min-heapsize=262144", "--param=ggc-min-expand=100")

log = logging.getLogger("driftloop_sandbox")


@dataclass(frozen=True)
class Gcc:
    """This is an installed GCC. In a step's command, INPUT and OUTPUT stand for its files."""

    driver: str
    version: str
    flags: tuple[str, ...]
    steps: tuple[list[str], list[str], list[str]]  # compile, assemble and link
    readable: list[str]
    executable: list[str]
    standard_library: str
    optional_libraries: list[str]

    def prelude(self, cache: Path | None) -> Path:
        """Returns the folder of the precompiled headers and the runtime, built if need be."""

        def build(folder: Path) -> None:
            log.warning("precompiling C++'s standard headers, which takes some seconds, once")
            shutil.copytree(_RUNTIME, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
            command = [self.driver, *self.flags, "-w", f"-I{folder}/include"]
            for header in (folder / "whole.h", folder / "common.h"):
                command_output(*command, "-xc++-header", header, "-o", f"{header}.gch")
            command_output(*command, "-shared", folder / "runtime.cpp", "-o", folder / "runtime.so")

        compiler = os.stat(self.steps[0][0])
        identity = self.steps[0], compiler.st_size, compiler.st_mtime_ns
        sources = sorted(path for path in _RUNTIME.rglob("*") if path.is_file())
        return built(cache, "cpp", [repr(identity).encode(), *map(Path.read_bytes, sources)], build)


def find_gcc() -> Gcc:
    if not (driver := shutil.which("g++")):
        raise ToolchainError(f"`g++` is not on the PATH, so {_INSTALL}")
    about = command_output(driver, "-E", "-v", "-xc++", os.devnull)
    version = re.search(r"^gcc version ((\d+)\S*)", about, re.MULTILINE)
    search = re.search(r"<\.\.\.> search starts here:\n(.*?)\nEnd of", about, re.DOTALL)
    if not (version and search):
        raise ToolchainError(f"{driver} is not GCC, so {_INSTALL}")
    if int(version[2]) < _OLDEST:
        raise ToolchainError(f"g++ {version[1]} is too old, so {_INSTALL}")
    flags: tuple[str, ...] = _FLAGS
    if int(version[2]) >= 12:
        # A variable that was never set then reads the same in every run, and never as a lucky 0.
        flags += ("-ftrivial-auto-var-init=pattern",)

    def program(name: str) -> str:
        if not (path := shutil.which(command_output(driver, f"-print-prog-name={name}"))):
            raise ToolchainError(f"g++ has no `{name}`, so install binutils")
        return path

    def files(*names: str) -> list[str]:
        paths = (command_output(driver, f"-print-file-name={name}") for name in names)
        return [os.path.realpath(path) for path in paths if os.path.isabs(path)]

    # The driver would start these three itself, and the filter lets nothing start a process.
    options = *flags, *_BRIEF_ERRORS, *_COLLECT_LATE
    plan = command_output(driver, "-###", *options, "-S", "-xc++", "INPUT", "-o", "OUTPUT")
    compile_ = shlex.split(next(line for line in plan.splitlines() if line.startswith(" ")))
    assemble = [program("as"), "INPUT", "-o", "OUTPUT"]
    # No shared library is named, since the loader has them all and reading them takes long.
    first, last = files("crtbeginS.o"), files("libgcc.a", "libc_nonshared.a", "crtendS.o")
    link = [program("ld"), "-shared", "-Bsymbolic", "--eh-frame-hdr", "-z", "noexecstack"]
    link += [*first, "INPUT", *last, "-o", "OUTPUT"]
    tools = [compile_[0], assemble[0], link[0]]
    if not (standard_library := files("libstdc++.so")):
        raise ToolchainError(f"g++ has no shared libstdc++, so {_INSTALL}")
    return Gcc(
        driver=driver,
        version=f"g++ {version[1]}",
        flags=flags,
        steps=(compile_, assemble, link),
        readable=[*map(str.strip, search[1].splitlines()), *first, *last],
        executable=[*tools, *(path for tool in tools for path in list_shared_objects(tool))],
        standard_library=standard_library[0],
        optional_libraries=files("libcrypto.so"),
    )
