"""Runs float32 programs on x86-64 as vector code, generated through llvmlite.

States lie in panels: `[neuron, sample]` blocks a few vectors wide. Each core keeps its own panels
through a whole relaxation, and dense and sparse products read the weights as they are stored.
"""
