"""Writes the HTML report. Its templates hold the layout and the step-by-step panes."""

# Matches the start of any page that a release has written.
BEGINNING = (
    r'<!doctype html>\s*<html lang="en">\s*<head>\s*(<(meta|link) [^>]*>\s*)+<title>driftloop: '
)
