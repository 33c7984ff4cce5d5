"""Reads and rewrites Python source through its syntax tree. Nothing here runs any of it."""
