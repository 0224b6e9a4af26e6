import pytest

from pcgraph import data


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as the file t.csv."""

    def read(text, **options):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return data.read(tmp_path / "t.csv", **options)

    return read
