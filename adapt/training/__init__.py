"""From a tree of labelled pictures to a pack."""
