"""Generates tasks from operations, in several forms of code and registers of text.

A task's id gives back the task. A change to any operation or random draw would therefore alter
tasks that users have run, and a test holds their digest. Such a change needs a new kind of id, and
a higher VERSION.
"""

VERSION = 2
