"""Computes means over tasks with their intervals, and decides comparisons."""
