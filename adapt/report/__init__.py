"""A result as figures, files and terminal text."""
