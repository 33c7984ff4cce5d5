"""Compiles C++ with GCC, and runs it. Nothing imports this until that language is asked for."""
