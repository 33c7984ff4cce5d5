"""Holds the code that runs inside WebAssembly. It is imported once, when the component is built.

Every instance starts from a snapshot of the memory that those imports left. Nothing here is a
protection: the guest is confined by having no imports but those that `instance.py` gives it.
"""
