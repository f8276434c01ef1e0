"""Reading files, and typing and encoding columns: the one door for users' data."""
