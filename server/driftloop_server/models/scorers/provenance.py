"""Says what a run file records about the encoder or the entailer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScorerProvenance:
    """The fields are those of EncoderInfo in info.proto."""

    weights_sha256: str
    device: str

    @property
    def identity(self) -> list[object]:
        return [self.weights_sha256, self.device]
