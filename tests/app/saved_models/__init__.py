"""One small saved model of each format version.

`python -m tests.app.saved_models` writes that of the current version. Run it when the version
goes up, and leave the older files as they are.
"""

from pathlib import Path


def path_of(version):
    return Path(__file__).with_name(f"version-{version}.safetensors")
