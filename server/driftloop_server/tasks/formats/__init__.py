"""Each module reads one layout of task records. `tasks/reader.py` lists them."""
