"""Carries calls over gRPC and HTTP: the servicers, admission and errors."""
