"""Small saved models of each format version. `write.py` says how they were made."""

from pathlib import Path

FOLDER = Path(__file__).parent
