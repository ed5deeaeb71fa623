import pytest

from tests.fuzz import outcomes
from tests.fuzz.capped import Worker


@pytest.fixture(scope="module")
def worker():
    with Worker() as capped:
        yield capped


@pytest.fixture
def write(tmp_path):
    """Write a file's content, or a folder's by name, and give its path."""

    def write(content, name="input"):
        if isinstance(content, dict):
            for inner, held in content.items():
                write(held, f"{name}/{inner}")
        else:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def load(worker, write):
    """What comes of loading this content, and any sound files, within the caps."""
    return lambda content, *sound: worker.call(outcomes.of_load, write(content), *sound)
