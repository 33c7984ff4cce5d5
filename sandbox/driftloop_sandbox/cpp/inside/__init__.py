"""Holds what runs in the two warm parents of C++: one compiles, and one loads and runs."""
