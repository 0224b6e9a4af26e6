"""What pcgraph asks of the operating system and the interpreter."""
