"""Reads, generates and validates tasks."""
