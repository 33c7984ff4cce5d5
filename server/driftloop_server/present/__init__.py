"""Shows results to people and to CI systems, with no model and no server.

`results` turns each kind of result into the blocks of `document`. `terminal`, `markdown`, `junit`
and `page` each draw those blocks in one medium.
"""
