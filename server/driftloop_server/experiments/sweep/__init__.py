"""Runs one study on several models, and says which can stand in for the first."""
