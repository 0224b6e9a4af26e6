from pcgraph.modes import obstacle as obstacle
