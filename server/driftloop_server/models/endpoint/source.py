"""Reads an endpoint's address, and the key, fields and headers that the operator gives it."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.models.endpoint.backend import KEY_VARIABLE, EndpointBackend, Setup

_SPEC = re.compile(r"(?:(?P<alias>[\w.:-]+)=)?(?P<url>https?://[^#]*)(?:#(?P<name>.*))?", re.DOTALL)
_SETTING = re.compile(r"(?:(?P<alias>[^=\s]+):)?(?P<name>[\w.-]+)=(?P<value>.*)", re.DOTALL | re.A)
_OURS = "messages", "stream", "n"


@dataclass(frozen=True)
class Endpoint:
    """An endpoint is written `[ALIAS=]URL[#NAME]`. Each of ALIAS and NAME defaults to the other."""

    alias: str
    url: str
    name: str

    @classmethod
    def parse(cls, spec: str) -> "Endpoint | None":
        if not (match := _SPEC.fullmatch(spec)):
            return None
        if re.search("[@?]", match["url"]):  # the error omits the URL, which may hold a secret
            raise ModelLoadError(
                f"an endpoint's URL takes no login and no query. Set {KEY_VARIABLE}"
            )
        if not (alias := match["alias"] or match["name"]):
            raise ModelLoadError(f"name the endpoint's model, as in {match['url']}#NAME")
        url = match["url"].rstrip("/").removesuffix("/chat/completions")
        return cls(alias, url, match["name"] or alias)

    def connect(self, settings: Settings) -> EndpointBackend:
        fields, headers = (
            {name: value for alias, name, value in parsed if alias in (None, self.alias)}
            for parsed in (_fields(settings.endpoint_fields), _headers(settings.endpoint_headers))
        )
        setup = Setup(self.alias, self.url, self.name, self._key(), fields, headers)
        return EndpointBackend(setup, settings.parallel, settings.endpoint_patience)

    def _key(self) -> str:
        variable = f"{KEY_VARIABLE}_{re.sub(r'[^A-Z0-9]', '_', self.alias.upper())}"
        key = os.environ.get(variable, os.environ.get(KEY_VARIABLE, "")).strip()
        if not re.fullmatch("[!-~]*", key):
            raise ModelLoadError(f"the key of {self.alias} holds a character that no header takes")
        return key


def require_usable(settings: Settings, sources: Mapping[str, object]) -> None:
    """Raises ModelLoadError for a field or header that is malformed, or that no endpoint gets."""
    endpoints = [alias for alias, source in sources.items() if isinstance(source, Endpoint)]
    for alias, name, _ in (
        *_fields(settings.endpoint_fields),
        *_headers(settings.endpoint_headers),
    ):
        if not endpoints or alias not in (None, *endpoints):
            known = f"The endpoints are: {', '.join(endpoints)}" if endpoints else "No model is one"
            raise ModelLoadError(f"{name} is set for the endpoint {alias or 'of --model'}. {known}")


def _fields(specs: Iterable[str]) -> Iterator[tuple[str | None, str, Any]]:
    """Yields each field's value as JSON, or else as a string. None drops the field."""
    for alias, name, text in _settings(specs, "--endpoint-field"):
        if name in _OURS:
            raise ModelLoadError(f"--endpoint-field cannot set `{name}`, which a study relies on")
        try:
            value = json.loads(text or "null", parse_constant=str)
        except (ValueError, RecursionError):
            if text.lstrip().startswith(("{", "[", '"')) or text in ("True", "False", "None"):
                raise ModelLoadError(f"--endpoint-field {name} is not valid JSON") from None
            value = text
        yield alias, name, value


def _headers(specs: Iterable[str]) -> Iterator[tuple[str | None, str, Any]]:
    """Yields each header's value, with `env:NAME` looked up. None drops the header."""
    for alias, name, value in _settings(specs, "--endpoint-header"):
        if value.startswith("env:"):
            variable = value.removeprefix("env:")
            if not (value := os.environ.get(variable, "").strip()):
                raise ModelLoadError(f"--endpoint-header {name} needs the variable {variable}")
        if not re.fullmatch("[ -~]*", value):
            raise ModelLoadError(f"--endpoint-header {name} holds a character that no header takes")
        yield alias, name, value.strip() or None


def _settings(specs: Iterable[str], flag: str) -> Iterator[tuple[str | None, str, str]]:
    for spec in specs:
        if not (match := _SETTING.fullmatch(spec)):  # the error omits it, as it may hold a secret
            raise ModelLoadError(f"write {flag} as NAME=VALUE, or as ALIAS:NAME=VALUE")
        yield match["alias"], match["name"], match["value"]
