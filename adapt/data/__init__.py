"""From files to a target set, and from a target set to a stream of batches."""
