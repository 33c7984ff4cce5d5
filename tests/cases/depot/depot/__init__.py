"""A small warehouse."""

from depot.stock import Crate, Shelf

__all__ = ["Crate", "Shelf"]
