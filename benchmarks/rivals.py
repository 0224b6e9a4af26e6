"""The rivals' own environment."""

import subprocess
import venv
from functools import cache
from pathlib import Path

NAMES = {"rival_fabricpc": "FabricPC", "rival_pcx": "pcx"}
_JAX = "0.12.2"
_INSTALLS = (
    ("fabricpc==0.6.0", f"jax=={_JAX}", "optax==0.2.9", "equinox==0.13.8"),
    ("--no-deps", "pcx==0.6.3"),  # the JAX that it pins is up to three times slower
)


@cache
def python(environment: Path, device: str = "cpu") -> Path:
    """The environment's interpreter. pcx is installed last, so it marks a whole installation."""
    interpreter = environment / "bin" / "python"

    def lacks(package: str) -> bool:
        return not any(environment.glob(f"lib/*/site-packages/{package}-*.dist-info"))

    installs = [*_INSTALLS] if lacks("pcx") else []
    if device == "cuda" and lacks("jax_cuda12_plugin"):
        installs.append((f"jax[cuda12]=={_JAX}",))
    if installs:
        print(f"Installing the rivals in {environment}", flush=True)
        venv.create(environment, with_pip=True)
    for packages in installs:
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *packages], check=True)
    return interpreter
