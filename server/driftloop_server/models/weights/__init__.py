"""Turns the name of a model into a GGUF file, by downloading and converting it as needed."""
