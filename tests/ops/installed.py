"""A folder that `roadwatch init` has set up, with its broker, and MQTT clients that log in to it."""

import subprocess
import threading
import tomllib
from contextlib import ExitStack

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from roadwatch.broker.topics import UPTIME
from tests.servers import ROADWATCH, Process, free_port, program, wait_for


class User:
    """Keeps all that it is let hear. `verdict` is the broker's answer to its login."""

    def __init__(self, site, username, password, client_id="", will=None):
        self.heard, self.verdict, self.gone, ready = [], None, threading.Event(), threading.Event()
        client = self.client = Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        client.tls_set(str(site.folder / "secrets/tls/ca.crt"))
        client.username_pw_set(username, password)
        if will:
            client.will_set(f"roadwatch/v1/{will}", "will", qos=1)

        def connected(client, _, __, verdict, ___):
            self.verdict = verdict
            ready.set() if verdict.is_failure else client.subscribe([("#", 1), ("$SYS/#", 1)])

        client.on_connect = connected
        client.on_subscribe = lambda *_: ready.set()
        client.on_disconnect = lambda *_: self.gone.set()
        client.on_message = lambda _, __, message: self.heard.append(message.topic.removeprefix("roadwatch/v1/"))
        if username in ("worker", "vans.north"):
            client.message_callback_add(UPTIME, lambda *_: None)  # which workers may read, and comes at any time
        client.connect("127.0.0.1", site.port)
        client.loop_start()
        site.callback(self.close)
        assert ready.wait(60)

    def publish(self, topic, payload="x"):
        self.client.publish(f"roadwatch/v1/{topic}", payload, qos=1).wait_for_publish(60)

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class Site(ExitStack):
    def __init__(self, folder, *flags):
        super().__init__()
        self.folder, self.port, self.output = folder, free_port(), ""
        self.run("init", "--port", self.port, *flags)
        self.settings = tomllib.loads((folder / "roadwatch.toml").read_text())

    def run(self, *arguments, status=0, folder=None, env=None):
        command = [*ROADWATCH, *map(str, arguments)]
        done = subprocess.run(command, cwd=folder or self.folder, env=env, capture_output=True, text=True, timeout=300)
        said = done.stdout + done.stderr
        self.output += said
        assert done.returncode == status, said
        assert "Traceback" not in said, said
        return said

    def start_broker(self):
        command = [program("mosquitto"), "-c", "mosquitto.conf"]
        return self.enter_context(Process(command, self.folder / "secrets/mosquitto", self.port))

    def start_serve(self):
        command = [*ROADWATCH, "serve", "--http", f"127.0.0.1:{free_port()}"]
        return wait_until_ready(self.enter_context(Process(command, self.folder)))

    def issued(self, username):
        return self.folder / "secrets/logins" / username

    def password(self, username):
        if "." in username:
            return tomllib.loads((self.issued(username) / "roadwatch.toml").read_text())["broker"]["password"]
        return self.settings["broker"]["password" if username == "reader" else f"{username}_password"]

    def user(self, username, **options):
        user = User(self, username, self.password(username), **options)
        assert not user.verdict.is_failure
        return user


def wait_until_ready(process, starts=1):
    wait_for(lambda: process.log.read_text().count("is ready") >= starts or not process.running, "the worker")
    assert process.running, process.log.read_text()
    return process
