"""Draws charts as SVG. Importing any of them imports matplotlib, which is slow."""
