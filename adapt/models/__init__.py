"""The two networks, as functions of a dictionary of weights, and the packs that hold them."""
