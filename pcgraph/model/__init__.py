"""The parameters of a network, and its equations."""
