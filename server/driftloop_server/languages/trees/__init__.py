"""Holds what the languages share that tree-sitter parses. Each of them adds a `Grammar`."""
