"""Each module reads one layout of task records. `recognition.py` lists them."""
