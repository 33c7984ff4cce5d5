"""Holds the four codecs. Models are shown this very source, so an edit changes the benchmark.

Each has `encode`, `decode`, and `side`, which gives the decoder's other arguments.
"""
