"""Times `git clone` and `make run` for each revision given, one after another, with empty caches.

The first is the baseline. `REVISION+uv` lets the install use the uv that is on the PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CACHES = "XDG_CACHE_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR", "HF_HOME"


def seconds_of(side):
    revision, with_uv, _ = side.partition("+uv")
    folders = os.environ["PATH"].split(os.pathsep)
    kept = [each for each in folders if with_uv or not shutil.which("uv", path=each)]
    with tempfile.TemporaryDirectory() as scratch:
        clone, began, marks = Path(scratch, "driftloop"), time.monotonic(), []
        environment = os.environ | {name: str(Path(scratch, name)) for name in CACHES}
        environment["PATH"] = os.pathsep.join(kept)
        subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[1], clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", revision], cwd=clone, check=True)
        for target in (".venv/installed", "run"):
            subprocess.run(
                ["make", target], cwd=clone, env=environment, check=True, stdout=sys.stderr
            )
            marks.append(time.monotonic() - began)
        size = sum(path.lstat().st_size for path in (clone / ".venv").rglob("*"))
        return *marks, size / 1e9


if __name__ == "__main__":
    baseline = None
    for side in sys.argv[1:] or ["HEAD"]:
        installed, total, gigabytes = seconds_of(side)
        baseline = baseline or total
        print(
            f"{side}: installed in {installed:.0f} s ({gigabytes:.1f} GB), first result in "
            f"{total:.0f} s, which is {total / baseline:.2f} of the baseline's time",
            flush=True,
        )
