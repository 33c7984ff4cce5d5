"""A page and tables about finished runs. They need no model and no server."""
