"""Asking a network: which modes it can answer, its items in chunks, and what is hidden."""
