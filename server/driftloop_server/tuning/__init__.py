"""Fine-tuning on traces of the codecs. It runs in the command, not in the server."""
