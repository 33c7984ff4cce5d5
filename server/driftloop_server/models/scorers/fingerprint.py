"""Identifies an encoder by its files, without importing torch or asking the hub."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from driftloop_server.core.settings import Settings
from driftloop_server.models.files import remembered_sha256
from driftloop_server.models.hub_cache import list_files, snapshots
from driftloop_server.models.scorers.provenance import ScorerProvenance

_LIBRARIES = "driftloop", "sentence-transformers", "transformers", "tokenizers", "torch"
# The digest of the default encoder's model.safetensors, and that of the parameters which it holds.
_PARAMETERS_BY_FILE = {
    "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db": (
        "c8b0fbe0d4535cb57f3b5904e2b3d547ed1c3d6312415cc9737d7c3212b3d61b"
    )
}


class Fingerprint(NamedTuple):
    """`key` covers all that an embedding depends on. `provenance` is set if the files tell it."""

    key: bytes
    provenance: ScorerProvenance | None


def take_fingerprint(settings: Settings) -> Fingerprint | None:
    """Returns None unless the encoder is on this disk."""
    folder = Path(settings.encoder)
    cache = settings.cache_folder
    try:
        if folder.is_dir():
            files = list_files(folder)
        elif snapshot := next(snapshots(settings.encoder, "main"), None):
            folder, files = snapshot
        else:
            return None
        digests = {name: remembered_sha256([folder / name], cache) for name in files}
    except OSError:
        return None
    parts = [digests, settings.encoder_device, *map(version, _LIBRARIES)]
    parameters = _PARAMETERS_BY_FILE.get(digests.get("model.safetensors", ""))
    # Another folder with the same weights may add layers, and only torch knows a GPU's full name.
    is_default = (settings.encoder, settings.encoder_device) == (Settings.encoder, "cpu")
    return Fingerprint(
        hashlib.sha256(json.dumps(parts).encode()).digest(),
        ScorerProvenance(parameters, "cpu") if parameters and is_default else None,
    )
