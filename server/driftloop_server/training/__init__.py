"""Trains models: adapters for RTCE, and the tiny models that test the cause."""
