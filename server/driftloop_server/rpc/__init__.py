"""Implements the gRPC layer: servicers, conversion to and from messages, and errors."""
