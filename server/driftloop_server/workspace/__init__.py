"""Does what a command does on its own side of a call, above all with its files and folders."""
