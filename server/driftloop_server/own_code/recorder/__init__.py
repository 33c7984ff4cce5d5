"""Notes how a project's tests call its functions and methods.

This is a pytest plugin. It runs in the user's interpreter, which may be an older one, so it needs
only the standard library and imports its own modules by relative names.
"""
