"""Manages the folder in which one tuning keeps its work."""

from pathlib import Path


class TuningFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.set = path / "train.jsonl"
        self.checkpoint = path / "checkpoint.pt"
        self.peft = path / "peft"
        self.adapter = path / "adapter.gguf"
        self.files = self.set, self.checkpoint, self.peft, self.adapter

    def can_go_on_with(self, lines: str, file: Path) -> bool:
        """Says whether one of the folder's files comes from an earlier try with this set."""
        is_same = self.set.is_file() and self.set.read_bytes() == lines.encode()
        # Without its checkpoint, nothing says which recipe an adapter is from.
        return is_same and (file == self.set or self.checkpoint.exists())

    def begin(self, lines: str, *, afresh: bool) -> None:
        """Writes the set, and if `afresh` deletes what was trained."""
        if afresh:
            for file in (self.checkpoint, self.adapter, *self.peft.glob("adapter_*")):
                file.unlink(missing_ok=True)
        self.set.write_bytes(lines.encode())
