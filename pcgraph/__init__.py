"""Predictive-coding networks of any shape, from a small text file."""
