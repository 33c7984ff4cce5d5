"""Computes similarities, and means over tasks with their intervals."""
