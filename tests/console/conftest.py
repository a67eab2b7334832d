import pytest
from playwright.sync_api import sync_playwright

from tests.console.scene import CHROMIUM_FLAGS, Scene
from tests.console.stand_ins import SECRET, Hook, run_queue, web_server
from tests.servers import program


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


@pytest.fixture(scope="module")
def webgl_flags():
    """WebGL with no GPU takes seconds of CPU for each map, so only the map's own tests have it."""
    return ["--disable-3d-apis"]


@pytest.fixture(scope="module")
def browser(webgl_flags):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS + webgl_flags)


@pytest.fixture
def page(browser, request, monkeypatch):
    # A scene's worker reports once. On a busy machine it would fall silent mid-test, and every station turn unknown.
    monkeypatch.setattr("roadwatch.console.core.WORKER_SILENT_AFTER_S", 3600)
    page = browser.new_page(viewport={"width": getattr(request, "param", 1440), "height": 800})
    page.set_default_timeout(60_000)
    page.errors = []

    def note(message):
        if message.type in ("error", "warning") and "GPU stall" not in message.text:  # as there is no GPU
            page.errors.append(message.text)

    page.on("console", note)
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    yield page
    page.close()
