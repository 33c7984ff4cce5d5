"""Builds the document of each kind of result from its messages, for every medium alike."""
