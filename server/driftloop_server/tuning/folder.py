"""Manages the folder in which one tuning keeps its work."""

from pathlib import Path

from driftloop_server.core.errors import BadRequestError


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.set, self.checkpoint = path / "train.jsonl", path / "checkpoint.pt"
        self.peft, self.adapter = path / "peft", path / "adapter.gguf"

    def begin(self, lines: str, *, afresh: bool) -> None:
        """Writes the set. Unless `afresh`, what the folder holds must come from the same set."""
        trained = [self.checkpoint, self.adapter, *self.peft.glob("adapter_*")]
        is_same = self.set.exists() and self.set.read_bytes() == lines.encode()
        # Without its checkpoint, nothing says which recipe an adapter is from.
        can_go_on = is_same and (self.checkpoint.exists() or not any(map(Path.exists, trained)))
        if afresh:
            for file in trained:
                file.unlink(missing_ok=True)
        elif not can_go_on and any(map(Path.exists, [self.set, *trained])):
            raise BadRequestError(f"{self.path} holds other work. Name another, or add --force")
        self.path.mkdir(parents=True, exist_ok=True)
        self.set.write_bytes(lines.encode())
