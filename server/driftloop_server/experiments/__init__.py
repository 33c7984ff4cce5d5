"""Holds the three experiments.

They reach models and the sandbox only through the Protocols in core.
"""
