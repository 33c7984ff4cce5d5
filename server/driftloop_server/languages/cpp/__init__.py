"""Reads and rewrites C++."""
