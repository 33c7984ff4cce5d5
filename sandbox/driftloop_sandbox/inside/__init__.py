"""Holds the code that runs in the warm parent and in any child, never in the caller's process.

Every import here makes each fork dearer, so these modules import little.
"""
