"""Holds everything that runs a model: the backends, the sentence encoder and the entailer."""

import os

# OpenMP reads this as llama.cpp loads it. By default a thread spins for milliseconds before it
# sleeps, and so keeps the thread that it waits for off a shared core.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
