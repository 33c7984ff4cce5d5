"""Starts the sandbox that the settings ask for."""

from driftloop_sandbox import Limits, Sandbox
from driftloop_server.core.settings import Settings


def sandbox_for(settings: Settings, limits: Limits, workers: int) -> Sandbox:
    return Sandbox(
        limits,
        workers=workers,
        unsafe=settings.unsafe_sandbox,
        kind=settings.sandbox,
        cache_dir=settings.cache_folder,
    )
