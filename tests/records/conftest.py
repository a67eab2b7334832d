import itertools

import pytest

from tests.records.office import Office
from tests.servers import influx_server


@pytest.fixture(scope="package")
def shared_influx(tmp_path_factory):
    with influx_server(tmp_path_factory.mktemp("influx") / "server") as server:
        yield server


@pytest.fixture
def office(request, tmp_path):
    """Makes offices with these shifts: on the embedded store, or on InfluxDB if that is its parameter."""
    influx = request.getfixturevalue("shared_influx") if getattr(request, "param", "") == "influx" else None
    numbers = itertools.count()
    return lambda *shifts: Office(tmp_path / str(next(numbers)), influx, *shifts)
