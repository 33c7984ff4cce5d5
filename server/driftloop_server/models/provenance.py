"""What is known of a loaded GGUF model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provenance:
    """The fields are those of ModelInfo in info.proto."""

    weights_sha256: str
    quantization: str
    build: str
    chat_template: str
    context_tokens: int
    parallel: int
    gpu_layers: int
    threads: int
    exact: bool
    adapter_sha256: str = ""
    gpu_device: int | None = None

    @property
    def identity(self) -> list[object]:
        """All that a reply depends on, beside its prompt and sampling."""
        weights = self.weights_sha256, self.adapter_sha256
        devices = self.gpu_layers, self.gpu_device
        return [*weights, self.build, self.exact, *devices, self.context_tokens]
