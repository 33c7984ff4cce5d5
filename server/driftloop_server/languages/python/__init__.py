"""Reading and rewriting Python source through its syntax tree. Nothing here runs any of it."""
