"""Saves the files of a detached run where the user wants them."""

import shutil
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from driftloop import messages
from driftloop_server.workspace import destinations
from driftloop_server.workspace.destinations import Destination

_CHUNK = 1 << 20


def save_run(
    info: messages.RunInfo, pieces: Iterable[messages.File], out: Path | None, *, force: bool
) -> Path | None:
    """Returns the file or the folder, or None if the run has no file yet.

    It replaces what an earlier fetch of the run has saved, and only with `force` anything else.
    """
    is_folder = len(info.files) > 1
    out = out or Path("runs", Path(info.run_id).name + ("" if is_folder else ".jsonl"))
    with tempfile.TemporaryDirectory(prefix="driftloop-") as folder:
        with destinations.writing(Path(folder)):
            received = _receive(pieces, Path(folder))
        targets = {each: out / each.name if is_folder else out for each in received}
        claimed = [Destination(path, partial(_begins, new)) for new, path in targets.items()]
        with destinations.claiming(claimed, force=force):
            for new, path in targets.items():
                with destinations.writing(path):
                    shutil.copyfile(new, path)
    return out if received else None


def _receive(pieces: Iterable[messages.File], folder: Path) -> list[Path]:
    paths = []
    for piece in pieces:
        if piece.name:
            paths.append(folder / Path(piece.name).name)
        with paths[-1].open("ab") as file:
            file.write(piece.content)
    return paths


def _begins(whole: Path, start: Path) -> bool:
    if not start.is_file():
        return False
    with whole.open("rb") as longer, start.open("rb") as shorter:
        chunks = iter(partial(shorter.read, _CHUNK), b"")
        return all(longer.read(len(chunk)) == chunk for chunk in chunks)
