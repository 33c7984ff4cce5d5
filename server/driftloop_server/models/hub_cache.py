"""Finds the models that earlier downloads left in the Hugging Face hub's cache."""

from collections.abc import Iterator
from pathlib import Path


def snapshots(name: str, revision: str | None) -> Iterator[tuple[Path, list[str]]]:
    """Yields the cached snapshots with their files: that of `main` first, and then the newest."""
    from huggingface_hub import constants

    folder_name = f"models/{name}".replace("/", "--").lower()
    for folder in Path(constants.HF_HUB_CACHE).glob("models--*"):
        if folder.name.lower() != folder_name:
            continue
        reference = folder / "refs" / (revision or "main")
        commit = reference.read_text().strip() if reference.is_file() else revision or "main"
        found = sorted(
            folder.glob("snapshots/*"),
            key=lambda snapshot: (snapshot.name != commit, -snapshot.stat().st_mtime),
        )
        for snapshot in found:
            if not revision or snapshot.name.startswith(commit):
                yield snapshot, list_files(snapshot)


def list_files(folder: Path) -> list[str]:
    """Lists the files of a model's folder, which keeps a split model one level down."""
    paths = *folder.glob("*"), *folder.glob("*/*")
    return sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())
