"""What is timed. Each side runs one job in a process: `python -m benchmarks.sides.SIDE JSON`.

The rivals' environment has no pcgraph and ours has no JAX, so shared code needs NumPy alone.
"""
