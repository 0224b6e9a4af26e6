"""Cheaper ways to the same numbers. Each asks a predictor what it can do, and never what it is.

`bfloat16` and `stretches` wrap the products of the edges. `gram` and `leaves` take groups out of
the coordinates that a solver moves.
"""
