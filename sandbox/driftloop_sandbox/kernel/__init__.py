"""Runs programs as processes that Linux confines. Nothing imports this on another system."""
