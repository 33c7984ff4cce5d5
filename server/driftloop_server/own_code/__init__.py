"""Makes tasks from a user's own Python files and packages. It runs beside the command."""
