"""Runs programs on CPython compiled to WebAssembly, under wasmtime, on any system."""
