class Refusal(Exception):
    """A problem that the user can mend. Its text is one sentence that names the cause."""
