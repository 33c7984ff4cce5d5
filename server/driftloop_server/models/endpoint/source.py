"""Reads an endpoint's address, and the key, fields and headers that the operator gives it."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from driftloop_server.core import secrets
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import FEW_SLOTS, Settings
from driftloop_server.models.endpoint.backend import EndpointBackend
from driftloop_server.models.endpoint.setup import EndpointSetup

KEY_VARIABLE = "DRIFTLOOP_API_KEY"
_SPEC = re.compile(
    r"(?:(?P<alias>[\w.:-]+)=)?(?P<url>https?://[^#]*)(?:#(?P<name>.*))?", re.DOTALL | re.IGNORECASE
)
_SETTING = re.compile(r"(?:(?P<alias>[^=\s]+):)?(?P<name>[\w.-]+)=(?P<value>.*)", re.DOTALL | re.A)
_OURS = "messages", "stream", "n"


@dataclass(frozen=True)
class Endpoint:
    """An endpoint is written `[ALIAS=]URL[#NAME]`. Each of ALIAS and NAME defaults to the other."""

    alias: str
    url: str = field(repr=False)
    name: str

    @classmethod
    def parse(cls, spec: str) -> "Endpoint | None":
        if secrets.HIDDEN_URL in spec:
            raise ModelLoadError(f"put the endpoint's URL in place of {secrets.HIDDEN_URL}")
        if not (match := _SPEC.fullmatch(spec)):
            return None
        if re.search("[@?]", match["url"]):  # the error omits the URL, which may hold a secret
            raise ModelLoadError(
                f"an endpoint's URL takes no login and no query. Set {KEY_VARIABLE}"
            )
        if not (alias := match["alias"] or match["name"]):
            raise ModelLoadError("name the endpoint's model after its URL, as in URL#NAME")
        url = match["url"].rstrip("/").removesuffix("/chat/completions")
        try:
            _origin(url)
        except ValueError:
            raise ModelLoadError(f"the URL of {alias} has a malformed host or port") from None
        return cls(alias, url, match["name"] or alias)

    @property
    def own_variable(self) -> str:
        """Names the environment variable that holds a key for this endpoint alone."""
        return f"{KEY_VARIABLE}_{re.sub(r'[^A-Z0-9]', '_', self.alias.upper())}"

    def connect(self, settings: Settings) -> EndpointBackend:
        fields = self._select_own(_fields(settings.endpoint_fields))
        headers = self._select_own(_headers(settings.endpoint_headers))
        has_only_shared = self.own_variable not in os.environ and _has_shared_key()
        variable = KEY_VARIABLE if has_only_shared else self.own_variable
        key = os.environ.get(variable, "").strip()
        if not re.fullmatch("[!-~]*", key):
            raise ModelLoadError(f"the key of {self.alias} holds a character that no header takes")
        setup = EndpointSetup(self.alias, self.url, self.name, key, variable, fields, headers)
        return EndpointBackend(setup, settings.parallel or FEW_SLOTS, settings.endpoint_patience)

    def _select_own(self, parsed: Iterable[tuple[str | None, str, Any]]) -> dict[str, Any]:
        """Keeps the fields or headers that are set for this endpoint, or for all."""
        return {name: value for alias, name, value in parsed if alias in (None, self.alias)}


def require_usable(settings: Settings, sources: Mapping[str, object]) -> None:
    """Raises ModelLoadError for a field or header that is malformed, or that no endpoint gets.

    It also raises if a key could go to a server for which it was not meant.
    """
    endpoints = [source for source in sources.values() if isinstance(source, Endpoint)]
    aliases = [endpoint.alias for endpoint in endpoints]
    fields = list(_fields(settings.endpoint_fields))
    headers = list(_headers(settings.endpoint_headers))
    for alias, name, _ in (*fields, *headers):
        if not aliases or alias not in (None, *aliases):
            known = f"The endpoints are: {', '.join(aliases)}" if aliases else "No model is one"
            raise ModelLoadError(f"{name} is set for the endpoint {alias or 'of --model'}. {known}")
    if len({_origin(endpoint.url) for endpoint in endpoints}) < 2:
        return
    _require_own_keys(endpoints)
    for alias, name, value in headers:
        if alias is None and value:
            raise _for_whom("--endpoint-header", name, aliases)
    for alias, name, value in fields:
        if alias is None and any(secrets.hidden_values({name: value})):
            raise _for_whom("--endpoint-field", name, aliases)


def _require_own_keys(endpoints: list[Endpoint]) -> None:
    """Raises unless each key in the environment is plainly meant for one host and port."""
    lacking = [each.own_variable for each in endpoints if each.own_variable not in os.environ]
    if lacking and _has_shared_key():
        raise ModelLoadError(
            f"the endpoints are on several hosts or ports, so {KEY_VARIABLE} goes to none of them. "
            f"Set {' and '.join(lacking)}. An empty value stands for no key"
        )
    first_readers: dict[str, Endpoint] = {}
    for endpoint in endpoints:
        first = first_readers.setdefault(endpoint.own_variable, endpoint)
        if _origin(first.url) != _origin(endpoint.url) and os.environ.get(first.own_variable):
            raise ModelLoadError(
                f"{first.alias} and {endpoint.alias} would both get the key in "
                f"{first.own_variable}. Give one another alias"
            )


def _has_shared_key() -> bool:
    return bool(os.environ.get(KEY_VARIABLE, "").strip())


def _for_whom(flag: str, name: str, aliases: list[str]) -> ModelLoadError:
    return ModelLoadError(
        f"the endpoints are on several hosts or ports, and {name} may hold a key. Write {flag} "
        f"ALIAS:{name}=VALUE for each that is to get it. The endpoints are: {', '.join(aliases)}"
    )


def _origin(url: str) -> tuple[str, str | None, int]:
    """Returns the scheme, the host and the port, or raises ValueError."""
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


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
        if match["value"] == secrets.HIDDEN:
            raise ModelLoadError(f"put the value of {flag} {match['name']} in place of [key]")
        yield match["alias"], match["name"], match["value"]
