"""Says how to get the packages that only some commands need."""

from importlib.util import find_spec

_MODULES = {"ray": "ray", "tune": "peft"}


def missing_extra(extra: str, needed_by: str) -> str:
    """Returns a refusal if the extra is not installed, and otherwise nothing."""
    if find_spec(_MODULES[extra]):
        return ""
    return (
        f"{needed_by} needs the extra `{extra}`. In a checkout: python3 install.py --extras "
        f"{extra}. From a git URL, install it as: driftloop[{extra}] @ git+URL"
    )
