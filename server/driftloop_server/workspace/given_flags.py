"""Says whether the user chose the value of one of the running command's flags."""

import click
from click.core import ParameterSource


def was_typed(name: str) -> bool:
    """A value from --config counts too."""
    source = click.get_current_context().get_parameter_source(name)
    return source in (ParameterSource.COMMANDLINE, ParameterSource.DEFAULT_MAP)


def is_given(name: str) -> bool:
    """Unlike `was_typed`, this counts a value from the environment."""
    source = click.get_current_context().get_parameter_source(name)
    return source not in (None, ParameterSource.DEFAULT)
