"""Asks a model that is served elsewhere, behind an OpenAI-compatible API."""
