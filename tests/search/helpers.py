import json
from pathlib import Path


def journal(folder):
    path = Path(folder, "trials.jsonl")
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [entry for entry in map(json.loads, lines) if entry["event"] == "trial"]


def recorded_command(path):
    """The arguments of the command at the head of a written topology, to run from here."""
    prefix = f"# pcgraph run {Path(path).name}"
    (line,) = (line for line in Path(path).read_text().splitlines() if line.startswith(prefix))
    return f"run {path}{line.removeprefix(prefix)}"
