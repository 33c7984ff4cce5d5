"""Holds everything that runs a model: the backends, the sentence encoder and the entailer."""
