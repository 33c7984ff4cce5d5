"""Runs a task's tests: on its reference first, then on other programs."""
