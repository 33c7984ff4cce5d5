"""Runs the engine in another process, beside the server or on Ray, and survives its loss."""
