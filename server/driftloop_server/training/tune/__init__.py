"""Fine-tunes a model on traces of the codecs. It runs in the command, not in the server."""
