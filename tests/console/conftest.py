import pytest

from tests.console.scene import Scene
from tests.console.stand_ins import SECRET, Hook, run_queue, web_server


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


@pytest.fixture
def served(tmp_path, mosquitto):
    with Scene(tmp_path, broker_url=mosquitto.url) as running:
        yield running


@pytest.fixture
def hook():
    with web_server(Hook) as server:
        server.messages, server.status, server.beats = [], 200, 0
        yield server


@pytest.fixture
def notifying(tmp_path, hook):
    """Makes a scene with webhook recipients, and a function that gives what is sent by some seconds from now."""

    def make(settings=None, **recipients):
        common = {"groups": ["*"], "secret": SECRET, "send": ["alerts"]}
        notify = {name: common | {"webhook": f"{hook.url}/{name}"} | own for name, own in recipients.items()}
        scene = Scene(tmp_path, notify=notify, **(settings or {}))

        def sent_by(seconds):
            hook.messages.clear()
            run_queue(scene.console, scene.console.queue_clock.now() + seconds)
            return list(hook.messages)

        return scene, sent_by

    return make
