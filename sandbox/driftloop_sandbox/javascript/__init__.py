"""Runs JavaScript on Node.js. Nothing imports this until that language is asked for."""
