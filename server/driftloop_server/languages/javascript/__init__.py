"""Reads and rewrites JavaScript."""
