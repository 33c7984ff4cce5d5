"""Holds the rules by which every language is judged. `parser.py` says what they need of syntax."""
