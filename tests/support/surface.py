"""Lists what programs may rely on. Run at a release, it prints the file for `tests/stored`."""

import inspect
import json

import click

import driftloop
import driftloop_sandbox
from driftloop_server.cli.main import main


def flags_of(command, path="driftloop"):
    yield path
    for parameter in command.params:
        about = parameter.to_info_dict()
        plain = isinstance(about["default"], str | int | float) and about["default"]
        for flag in parameter.opts:
            yield f"{path} {flag} takes {0 if about.get('is_flag') else parameter.nargs}"
            yield from [f"{path} {flag} takes 1"] * (parameter.nargs == -1)  # among any number
            yield from [f"{path} {flag} defaults to {plain}"] * bool(plain)
            yield from (f"{path} {flag} {choice}" for choice in about["type"].get("choices", ()))
        variables = about["envvar"] or []
        yield from (
            f"{path} ${name}" for name in ([variables] if isinstance(variables, str) else variables)
        )
    if isinstance(command, click.Group):
        for name, inner in command.commands.items():
            yield from flags_of(inner, f"{path} {name}")


def names_of(package):
    for name in package.__all__:
        yield (path := f"{package.__name__}.{name}")
        if inspect.isclass(kind := getattr(package, name)):
            for member, value in members_of(kind).items():
                if member == "__init__" or not member.startswith("_"):
                    yield f"{path}.{member}"
                    yield from (f"{path}.{member}({each})" for each in list_parameters(value))


def members_of(kind):
    """Includes those that the class inherits, except from classes of other packages."""
    members = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("driftloop"):
            members |= vars(base)
    return members


def list_parameters(value):
    parameters = inspect.signature(value).parameters.values() if inspect.isfunction(value) else ()
    for place, parameter in enumerate(parameters):
        is_by_name = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        yield parameter.name if is_by_name else f"{parameter.name} at {place}"


def surface():
    exported = (f"messages.{name}" for name in dir(driftloop.messages) if name[0].isupper())
    return {*flags_of(main), *names_of(driftloop), *names_of(driftloop_sandbox), *exported}


if __name__ == "__main__":
    print(json.dumps(sorted(surface()), indent=0))
