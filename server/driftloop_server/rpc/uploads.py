"""Receives files that come in parts, and keeps them on disk until their call ends."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import grpc

from driftloop_server.core.errors import NoRoomError
from driftloop_server.core.files import File
from driftloop_server.core.limits import require_run_file_within, require_within
from driftloop_server.experiments import requests
from driftloop_server.rpc.streams import Context


@asynccontextmanager
async def received(first: Any, context: Context, *fields: str) -> AsyncIterator[list[File]]:
    """Reads the rest of the stream, and yields the file of each of those fields of the request."""
    with tempfile.TemporaryDirectory(prefix="driftloop-") as folder:
        paths, sizes = {name: Path(folder, name) for name in fields}, dict.fromkeys(fields, 0)
        request = first
        while request is not grpc.aio.EOF:
            for name, path in paths.items():
                sizes[name] += len(content := getattr(request, name).content)
                require_run_file_within(sizes[name], f"`{name}`")
                await asyncio.to_thread(_append, path, content)
            request = await context.read()
        yield [replace(requests.file(getattr(first, n)), source=paths[n]) for n in fields]


@asynccontextmanager
async def received_in_turn(first: Any, context: Context) -> AsyncIterator[list[File]]:
    """Reads the rest of a stream in which a `file` with a name begins the next, and yields all."""
    with tempfile.TemporaryDirectory(prefix="driftloop-") as folder:
        files, request, size = list[File](), first, 0
        while request is not grpc.aio.EOF:
            if request.file.name or not files:
                require_within("compared_runs", len(files) + 1, "the number of runs")
                path, size = Path(folder, str(len(files))), 0
                files.append(replace(requests.file(request.file), source=path))
            size += len(request.file.content)
            require_run_file_within(size, files[-1].name)
            await asyncio.to_thread(_append, path, request.file.content)
            request = await context.read()
        yield files


def _append(path: Path, content: bytes) -> None:
    try:
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        raise NoRoomError(
            f"the server cannot keep the file in its temporary folder: {error.strerror}. "
            "Set its TMPDIR to a larger one"
        ) from None
