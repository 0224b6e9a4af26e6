"""`python -m pcgraph`."""

from pcgraph.cli import main

if __name__ == "__main__":
    main()
