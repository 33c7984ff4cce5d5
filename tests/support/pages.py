"""Writes reports, and reads them back."""

import csv
from html.parser import HTMLParser

from processes import driftloop


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def report(*arguments):
    finished = driftloop("report", *arguments)
    assert (finished.returncode, finished.stderr) == (0, "")


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
