"""A small model-written package, with one of each thing that real packages have."""

from .prices import *  # noqa: F403
from .text import slug as slug
