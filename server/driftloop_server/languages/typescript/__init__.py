"""Reads and rewrites TypeScript, which runs as JavaScript once its types are erased."""
