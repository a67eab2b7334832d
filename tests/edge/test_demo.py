import os
import re
import select
import signal
import socket
import subprocess
import sys
import urllib.request
from http.cookiejar import CookieJar

import psutil

from roadwatch.app.demo.traffic import FLEET, VEHICLES
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.store.bundles import Bundles
from tests.servers import ROADWATCH, Process, wait_for


def test_the_demo_raises_each_kind_of_alert_and_leaves_nothing_behind(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as real_database:
        real_url = f"http://127.0.0.1:{real_database.getsockname()[1]}"
        environment = os.environ | {"TMPDIR": str(temporary), "ROADWATCH_STORE__INFLUX": real_url}
        demo = Process([*ROADWATCH, "demo"], tmp_path / "demo", env=environment).start()
        try:
            for sign in (
                r"harsh_\w+  van|speeding  van",
                "icing  station",
                "ice_ahead  van",
                "in the cab of van-..: ice_ahead",
            ):
                wait_for(lambda sign=sign: re.search(sign, demo.log.read_text()) or not demo.running, sign, 240)
            output = demo.log.read_text()
            assert demo.running, output
            browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(CookieJar()))
            assert b"Mark as treated" in browser.open(re.search(r"Console: (\S+)", output)[1]).read()
            children = psutil.Process(demo.process.pid).children(recursive=True)
        finally:
            demo.process.send_signal(signal.SIGINT)
            status = demo.process.wait(90)
        assert not select.select([real_database], [], [], 0)[0], "simulated data went towards a real database"
    assert status == 0
    assert output.startswith("All data is simulated")
    assert "Traceback" not in demo.log.read_text()
    assert children
    assert not any(child.is_running() for child in children)
    assert not list(temporary.iterdir())


def test_each_of_the_demos_drivers_gets_a_tree(tmp_path):
    subprocess.run([sys.executable, "-m", "roadwatch.app.demo.trees", tmp_path], check=True)
    trees = FleetTrees.from_bundle(Bundles(tmp_path).live("drivers", FLEET))
    assert sum(bool(tree.rules) for tree in trees.drivers.values()) == VEHICLES


def test_the_demo_keeps_out_of_a_folder_in_use(tmp_path, roadwatch):
    (tmp_path / "journal.sqlite").touch()
    assert "not empty" in roadwatch("demo", "--data", tmp_path, status=2).stderr
