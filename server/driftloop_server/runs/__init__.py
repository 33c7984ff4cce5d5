"""Reads run files back."""
