"""Runs the round trip: chains, their scores, and studies made of many chains."""
