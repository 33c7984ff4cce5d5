"""Holds what the operator says of one endpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from driftloop_server.core import secrets

SHORTEST_KEY = 12


@dataclass(frozen=True)
class EndpointSetup:
    """A setup is all that the operator says of one endpoint. None drops a field or a header."""

    alias: str
    url: str = field(repr=False)
    name: str
    key: str = field(repr=False)
    key_variable: str
    fields: Mapping[str, Any] = field(repr=False)
    headers: Mapping[str, str | None] = field(repr=False)

    @property
    def subject(self) -> str:
        """Names the endpoint in a message."""
        return f"the endpoint of {self.alias}"

    @property
    def secrets(self) -> list[str]:
        """Lists what must not be passed on if the endpoint repeats it. A URL may hold a key."""
        path = urlsplit(self.url).path
        long_parts = [part for part in path.split("/") if len(part) >= SHORTEST_KEY]
        return [
            self.key,
            *filter(None, self.headers.values()),
            *secrets.hidden_values(dict(self.fields)),
            *(each for each in (self.url, path, *long_parts) if each not in self.name),
        ]
