import os
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings

# Compiled kernels go here, and not into the user's own cache.
os.environ.setdefault("PCGRAPH_CACHE", str(Path(tempfile.gettempdir(), "pcgraph-tests")))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
