"""The transplant, which moves a hidden state from a function into a call that shows none."""
