from unittest.mock import Mock

import pytest

from pcgraph.search import charts
from tests.cli.conftest import _skip_rendering, pcg, rendering  # noqa: F401


@pytest.fixture(autouse=True)
def _skip_drawing_sweeps(request, monkeypatch):
    if "rendering" not in request.fixturenames:
        monkeypatch.setattr(charts, "sweep_scores", Mock())
        monkeypatch.setattr(charts, "sweep_front", Mock())
