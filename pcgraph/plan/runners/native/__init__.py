"""Runs float32 programs on x86-64 and Arm as vector code, generated through llvmlite.

A batch is cut into panels: `[neuron, sample]` blocks, a few vectors of samples wide. Each core
keeps its own panels through a whole relaxation. Products read the weights as they are stored.
A batch of one has kernels of its own.
"""
