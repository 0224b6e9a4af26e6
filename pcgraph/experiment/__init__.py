"""A whole run, from a topology or a saved model to metrics, with or without files.

Only `runner`, `folder` and `sourcing` import torch, so a search can be steered without it.
"""
