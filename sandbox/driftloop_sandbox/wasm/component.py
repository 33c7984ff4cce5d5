"""Builds the component that holds CPython and the guest, and compiles it for this machine, once."""

import hashlib
import logging
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zlib
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from filelock import FileLock

from driftloop_sandbox.errors import IsolationError

_PACKAGE = Path(__file__).parents[1]
_GUEST_FILES = (
    "codec.py wire.py inside/__init__.py inside/channel.py inside/functions.py inside/judge.py "
    "inside/program.py wasm/__init__.py wasm/guest/*.*"
)
_ENTRY_POINT = "from driftloop_sandbox.wasm.guest.main import WitWorld"
_COMPONENTIZE = "import componentize_py; componentize_py.script()"

log = logging.getLogger("driftloop_sandbox")


def compiled_component(cache: Path, *, rebuild: bool = False) -> Path:
    """Returns the path of the compiled component, which it builds unless `cache` has it."""
    try:
        path = cache / "wasm" / f"{_fingerprint()}.cwasm"
        if rebuild or not _is_intact(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if rebuild or not _is_intact(path):
                    log.warning("building the WebAssembly sandbox, which takes a minute, once")
                    _build(path)
    except PackageNotFoundError as error:
        raise IsolationError(f"the WebAssembly sandbox needs the package {error.name}") from None
    except OSError as error:
        raise IsolationError(f"the WebAssembly sandbox cannot be built: {error}") from None
    return path


def _guest_files() -> list[Path]:
    return sorted(path for pattern in _GUEST_FILES.split() for path in _PACKAGE.glob(pattern))


def _fingerprint() -> str:
    versions = [version("wasmtime"), version("componentize-py"), sys.version_info[:2]]
    digest = hashlib.sha256(repr([*versions, sys.platform, platform.machine()]).encode())
    for path in _guest_files():
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]


def _checksum(path: Path) -> bytes:
    return str(zlib.crc32(path.read_bytes())).encode()


def _is_intact(path: Path) -> bool:
    """Says whether the file matches its checksum. It is machine code, which wasmtime trusts."""
    try:
        return path.with_suffix(".crc32").read_bytes() == _checksum(path)
    except OSError:
        return False


def _build(path: Path) -> None:
    from wasmtime.component import Component

    from driftloop_sandbox.wasm.instance import new_engine

    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        built = _componentized(Path(scratch).absolute())
        built.write_bytes(Component.from_file(new_engine(), built).serialize())
        path.with_suffix(".crc32").write_bytes(_checksum(built))
        built.replace(path)


def _componentized(scratch: Path) -> Path:
    from wasmtime import wat2wasm

    sources = scratch / "sources"
    for path in _guest_files():
        target = sources / path.relative_to(_PACKAGE.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    guest = sources / _PACKAGE.name / "wasm" / "guest"
    (guest / "host_modules.txt").write_bytes(" ".join(sorted(sys.stdlib_module_names)).encode())
    (sources / _PACKAGE.name / "__init__.py").touch()
    (sources / "app.py").write_bytes(_ENTRY_POINT.encode())
    hash_seed = wat2wasm((guest / "hash_seed.wat").read_bytes())
    (sources / "hash_seed.cpython-314-wasm32-wasi.so").write_bytes(hash_seed)
    # componentize-py searches all the packages of an environment, so it is shown an empty one.
    (scratch / "environment" / "lib" / "site-packages").mkdir(parents=True)
    finished = subprocess.run(
        [
            *(sys.executable, "-P", "-c", _COMPONENTIZE, "--wit-path", guest / "world.wit"),
            *("--world", "guest", "componentize", "app", "--output", scratch / "python.wasm"),
        ],
        cwd=sources,
        env=os.environ | {"VIRTUAL_ENV": str(scratch / "environment"), "RUST_BACKTRACE": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if finished.returncode:
        raise OSError(finished.stderr.decode(errors="replace").strip()[-1000:])
    return scratch / "python.wasm"
