"""Runs RoundTripCodeEval, which asks a model to work a lossless codec both ways in its head."""
