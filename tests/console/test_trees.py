"""What the console says of the drivers' trees and their rules."""

from contextlib import closing

import pytest

from roadwatch.console.database import CONSOLE_FILE, SCHEMA_STEPS
from roadwatch.models.driving.risk_trees.settings import DriverTreeSettings
from roadwatch.store.database import connect
from roadwatch.telemetry.events import ModelStatus, Rules, RuleText, Training, moment
from tests.console.scene import DAY, NOW, Scene, trip

NIGHT = RuleText("In the night: mostly speeding", 40, 0.8, 2.5)
LIVE = ModelStatus(group="vans", kind="drivers", bundle="b", time=moment(NOW), trained_until=None, scores=[])


def rules(driver, *listed, has_tree=True):
    return Rules(group="vans", time=moment(NOW), driver=driver, rules=list(listed), has_tree=has_tree)


def training(message):
    return Training(group="vans", kind="drivers", time=moment(NOW), message=message)


@pytest.fixture
def pages(served):
    """The driver's page and the health page."""
    served.feed(trip("Ann", NOW - DAY))
    with served.client() as client:
        yield lambda: [client.get(path).text for path in ("/drivers/vans?name=Ann", "/health?group=vans")]


def test_it_says_why_there_are_no_trees_yet(served, pages):
    assert all("There are no trees yet" in page and "from its second day" in page for page in pages())
    served.feed(training("Too little <b>driving</b> yet"))
    assert all("Too little &lt;b&gt;driving" in page and "second day" not in page for page in pages())
    served.edit("vans", trees=DriverTreeSettings(retrain_days=0))
    assert all("Retraining is off" in page for page in pages())


def test_a_drivers_page_follows_their_tree_from_the_fleets_to_their_own_and_back(served, pages):
    served.feed(LIVE, rules("", NIGHT), training("They went live."))
    driver, health = pages()
    assert "no tree of their own yet" in driver and "the whole fleet" in driver and NIGHT.text in driver
    assert "They went live." in health and "no trees yet" not in health
    served.feed(rules("Ann"))
    assert "No reliable pattern" in pages()[0] and NIGHT.text not in pages()[0]
    served.feed(rules("Ann", has_tree=False))
    assert "no tree of their own yet" in pages()[0] and NIGHT.text in pages()[0]
    served.feed(rules("", has_tree=False))
    assert all("There are no trees yet" in page and "Live bundle" not in page for page in pages())


def test_live_trees_whose_rules_have_not_come_are_not_said_to_be_missing(served, pages):
    served.feed(LIVE)
    assert "has yet to send" in pages()[0] and not any("no tree" in page for page in pages())


def test_an_upgrade_drops_the_rules_that_passed_no_gate_and_nothing_else(tmp_path):
    keys = [("Rules", "tree:Ann"), ("Rules", "tree:"), ("Rules", "mined"), ("vehicle", "tree:1")]
    with closing(connect(tmp_path / CONSOLE_FILE, SCHEMA_STEPS[:5])) as released:
        released.executemany("INSERT INTO latest VALUES ('vans', ?, ?, 0, x'00')", keys)
    assert Scene(tmp_path).console.database.sql.execute("SELECT type, key FROM latest").fetchall() == keys[3:]
