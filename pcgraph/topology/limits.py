"""The largest input that is accepted. Each is far above what a real network needs."""

FILE_BYTES = 64 * 2**20  # room for embedded masks
TOKENS = 500_000
NESTING = 50
GROUPS = 10_000
EDGES = 250_000
AXES = 8
DELAY = 100_000
GROUP_NEURONS = 2**31 - 1
SLICED_NEURONS = 10_000_000
SLICES_PER_EDGE = 1_000
MAGNITUDE = 1e30
MASK_FILE_BYTES = 4 * 2**30
MASK_CONNECTIONS = 200_000_000
NAME_BYTES = 256 * 2**20  # of one group
MISTAKES_SHOWN = 30
