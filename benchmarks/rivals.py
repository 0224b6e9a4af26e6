"""The rivals' own environment."""

import subprocess
import venv
from functools import cache
from pathlib import Path

NAMES = {"rival_fabricpc": "FabricPC", "rival_pcx": "pcx"}
_INSTALLS = (
    ("fabricpc==0.6.0", "jax==0.10.2", "optax==0.2.9", "equinox==0.13.8"),
    ("--no-deps", "pcx==0.6.3"),  # the JAX that it pins is up to three times slower
)


@cache
def python(environment: Path) -> Path:
    """The environment's interpreter. pcx is installed last, so it marks a whole installation."""
    interpreter = environment / "bin" / "python"
    if not any(environment.glob("lib/*/site-packages/pcx-*.dist-info")):
        print(f"Installing the rivals in {environment}", flush=True)
        venv.create(environment, with_pip=True)
        for packages in _INSTALLS:
            subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *packages], check=True)
    return interpreter
