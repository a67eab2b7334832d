import os
import subprocess

import pytest

from tests.edge.desk import Desk
from tests.servers import ROADWATCH


@pytest.fixture
def desk(mosquitto):
    with Desk(mosquitto.url) as desk:
        yield desk


@pytest.fixture
def start_agent(tmp_path, mosquitto):
    """Starts `roadwatch agent` on the test's broker. Keyword arguments are agent settings."""
    started = []

    def start(*arguments, **settings):
        environment = os.environ | {f"ROADWATCH_AGENT__{name.upper()}": str(value) for name, value in settings.items()}
        command = [*ROADWATCH, "agent", *map(str, arguments), "--group", "g", "--broker", mosquitto.url]
        with (tmp_path / "cab.log").open("a") as cab, (tmp_path / "agent.log").open("a") as log:
            started.append(
                subprocess.Popen(
                    command, cwd=tmp_path, env=environment, stdin=subprocess.PIPE, stdout=cab, stderr=log, text=True
                )
            )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
    assert "Traceback" not in (log := (tmp_path / "agent.log").read_text()), log
