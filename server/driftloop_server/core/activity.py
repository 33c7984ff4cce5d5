"""Counts the tokens that local models have got through, so that a long reply shows progress."""


class Activity:
    """In a worker the engine's thread adds to it. In the server, the worker's messages do."""

    tokens = 0


ACTIVITY = Activity()
