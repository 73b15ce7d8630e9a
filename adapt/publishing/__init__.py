"""A pack, or the whole app as a Space, to the Hugging Face Hub."""
