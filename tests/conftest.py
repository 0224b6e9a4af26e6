import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Compiled kernels go here, and not into the user's own cache.
os.environ.setdefault("PCGRAPH_CACHE", str(Path(tempfile.gettempdir(), "pcgraph-tests")))

# Plans are many small objects, and at the default of 700 the collector takes a tenth of the time.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: needs a GPU, and is skipped without one")
    # Hypothesis looks for who holds its generator, and does not see what `gc.freeze` has put away.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random`")


def pytest_collection_finish():
    gc.freeze()  # what was imported stays, so no collection need walk it


def pytest_unconfigure():
    gc.unfreeze()  # or Triton lists its objects as leaks


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("there is no GPU")
