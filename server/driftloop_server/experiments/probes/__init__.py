"""Probes how a model represents a function, given as text or as code."""
