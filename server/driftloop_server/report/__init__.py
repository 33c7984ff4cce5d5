"""Writes a page and tables about finished runs, with no model and no server."""
