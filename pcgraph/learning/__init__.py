"""Learning rules, optimizers, and the batches and checkpoints of a fit."""
