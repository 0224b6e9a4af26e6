import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.skipif(not find_spec("triton"), reason="only PyTorch's CUDA builds have Triton")
def test_a_command_that_has_loaded_triton_ends_without_a_list_of_leaks():
    ending = subprocess.run(
        [sys.executable, "-c", "import triton, pcgraph.cli; pcgraph.cli.main()", "--help"],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
    )
    assert (ending.returncode, ending.stderr) == (0, "")
