"""PyTorch's kernels: `lowering` picks the calls, `source` writes them out, `runner` runs them."""
