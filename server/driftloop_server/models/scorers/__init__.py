"""Holds the two torch models that compare texts: the sentence encoder and the entailer."""
