import pytest
from reading import read

from biotrial.schema import limits


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def typed(saved):
    """Read a file of this content."""
    return lambda content, **options: read(saved(content), **options)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CHARACTERS", 40)
