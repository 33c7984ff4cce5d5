"""Keeps the runs that outlive their connection, in a folder of run files."""
