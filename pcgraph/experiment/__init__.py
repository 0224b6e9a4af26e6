"""A whole run, from a topology or a saved model to metrics, with or without files.

Only `runner` imports torch, so a search can be steered without it.
"""
