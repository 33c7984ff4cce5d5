"""Holds what runs in Node.js, and what starts it confined."""
