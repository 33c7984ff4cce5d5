"""Defines what the sandbox raises. Whatever a program does is a result, and never an error."""


class SandboxError(Exception):
    """The sandbox itself failed, so there is no verdict."""


class IsolationError(SandboxError):
    """This machine cannot contain untrusted code."""


class ToolchainError(SandboxError):
    """This machine cannot run programs of the language that was asked for."""


class InvalidTestError(ValueError):
    """A test's expected output could not be evaluated."""
