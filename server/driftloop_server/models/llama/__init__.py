"""Implements the inference engine on llama.cpp.

It runs in a worker, never in the server's process.
"""
