import pytest

from tests.console.scene import Scene


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


@pytest.fixture
def served(tmp_path, mosquitto):
    with Scene(tmp_path, broker_url=mosquitto.url) as running:
        yield running
