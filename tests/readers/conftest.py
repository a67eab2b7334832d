import pytest

from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def map_of(write):
    return lambda text: load_map(write("map.toml", text))


@pytest.fixture
def read(write, map_of):
    """A file's rows and report."""

    def read(content, map="", name="log.csv", **options):
        readings, report = read_recording([write(name, content)], map_of(map), **options)
        return list(readings.rows()), report

    return read
