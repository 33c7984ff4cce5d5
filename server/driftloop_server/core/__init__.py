"""Holds what every other folder may import: Protocols, errors, limits, records and settings."""
