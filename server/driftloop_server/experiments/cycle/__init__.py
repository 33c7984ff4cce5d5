"""The round trip: chains, their scores, and studies made of many."""
