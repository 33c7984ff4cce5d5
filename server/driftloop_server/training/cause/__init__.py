"""Trains tiny models that differ only in the order of text and code, as the manual says."""
