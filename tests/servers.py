"""Real servers on free loopback ports, which a test can kill and start again."""

import getpass
import shutil
import socket
import subprocess
import sys
import time

import pytest

ROADWATCH = [sys.executable, "-m", "roadwatch"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=90):
    """Polls until `condition()` is true, and returns its value. The limit only ends a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"{name} is not installed")


class Process:
    """A command that runs in `folder`, with its output in a log there."""

    def __init__(self, command, folder, port=None, url=None, env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.command, self.folder, self.port, self.url, self.env = [str(w) for w in command], folder, port, url, env
        self.log = folder / "output.log"

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        if self.port:
            wait_for(lambda: is_listening(self.port) or not self.running, f"{self.command[0]} to listen")
            assert self.running, self.log.read_text()
        return self

    @property
    def running(self):
        return self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def mosquitto_server(folder, extra=""):
    port = free_port()
    server = Process([program("mosquitto"), "-c", "mosquitto.conf"], folder, port, f"mqtt://127.0.0.1:{port}")
    (folder / "mosquitto.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nuser {getpass.getuser()}\n{extra}"
    )
    return server


def influx_server(folder):
    port = free_port()
    server = Process([program("influxd"), "-config", "influxdb.conf"], folder, port, f"http://127.0.0.1:{port}")
    (folder / "influxdb.conf").write_text(
        f'reporting-enabled = false\nbind-address = "127.0.0.1:{free_port()}"\n'
        '[meta]\ndir = "meta"\n[data]\ndir = "data"\nwal-dir = "wal"\nquery-log-enabled = false\n'
        f'[monitor]\nstore-enabled = false\n[http]\nbind-address = "127.0.0.1:{port}"\nlog-enabled = false\n'
    )
    return server
