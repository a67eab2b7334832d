import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import ROADWATCH, influx_server, mosquitto_server

ROOT = Path(__file__).parents[1]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public recordings in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def maps():
    return ROOT / "examples" / "maps"


@pytest.fixture
def mosquitto(tmp_path):
    with mosquitto_server(tmp_path / "mosquitto") as server:
        yield server


@pytest.fixture
def influx(tmp_path):
    with influx_server(tmp_path / "influx") as server:
        yield server


@pytest.fixture
def roadwatch(tmp_path):
    """Runs the command in the test's folder, as a user would, and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [*ROADWATCH, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped under NO_SKIPS: {report.longrepr}"
    return report
