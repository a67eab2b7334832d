"""A group's settings change while the console runs, and the worker reports an edit that it cannot use."""

from zoneinfo import ZoneInfo

from roadwatch.console.database import CONSOLE_FILE, SCHEMA_STEPS
from roadwatch.console.event_index import follow_time_zones
from roadwatch.console.handling import set_state
from roadwatch.console.views import fleet
from roadwatch.store.database import connect
from roadwatch.telemetry.events import moment
from tests.console.scene import DAY, HOUR, NOW, Scene, driving, fault, status, trip
from tests.servers import wait_for

TOKYO = ZoneInfo("Asia/Tokyo")


def totals(scene):
    return scene.console.database.sql.execute("SELECT * FROM totals").fetchall()


def test_after_a_change_of_zone_the_daily_totals_are_as_if_it_had_always_applied(tmp_path):
    changed, always = Scene(tmp_path / "changed"), Scene(tmp_path / "always")
    always.edit("vans", timezone=TOKYO)
    times = [NOW - hours * HOUR for hours in range(0, 72, 5)]
    for scene in (changed, always):
        scene.feed(*(driving("Ann", at) for at in times), *(trip("Ann", at, ended=at < NOW) for at in times))
        set_state(scene.console, "vans", driving("Ann", NOW).id, "dismissed", "boss", "")
        follow_time_zones(scene.console)
    assert totals(changed) != totals(always)
    changed.edit("vans", timezone=TOKYO)
    follow_time_zones(changed.console)
    assert totals(changed) == totals(always)
    first, second = (fleet.driver_detail(s.console, s.group("vans"), "Ann", 7) for s in (changed, always))
    assert first == second


def test_a_database_from_before_zones_were_stored_follows_too(tmp_path):
    connect(tmp_path / CONSOLE_FILE, SCHEMA_STEPS[:2]).close()
    scene = Scene(tmp_path)
    scene.feed(driving("Ann", NOW))
    scene.edit("vans", timezone=TOKYO)
    follow_time_zones(scene.console)
    assert [day for *_, day, _ in totals(scene)] == [moment(NOW + DAY).toordinal()]


def test_a_cached_ranking_follows_the_zone_even_if_the_date_stays(tmp_path):
    scene = Scene(tmp_path)
    scene.feed(trip("Ann", NOW - 21.5 * HOUR))  # 00:30 today in Vilnius, and yesterday in London
    follow_time_zones(scene.console)
    assert len(fleet.ranking(scene.console, scene.group("vans"), 1)) == 1
    scene.edit("vans", timezone=ZoneInfo("Europe/London"))
    follow_time_zones(scene.console)
    assert fleet.ranking(scene.console, scene.group("vans"), 1) == []


def test_the_running_console_follows_a_new_zone_unit_and_route(served):
    client = served.client()
    served.feed(status("valley"), trip("Ann", NOW - 21.5 * HOUR))

    def drivers_today():
        return client.get("/api/groups/vans/drivers?days=1").json()["items"]

    assert drivers_today() and "°F" not in client.get("/roads").text
    served.edit("vans", timezone=ZoneInfo("Europe/London"), speed_unit="mph")
    served.edit("roads", temperature_unit="F", routes={"Coast": ["valley"]})
    wait_for(lambda: not drivers_today(), "the new zone")
    assert "62.1\N{NO-BREAK SPACE}mi" in client.get("/fleet").text
    page = client.get("/roads").text
    assert "35.6\N{NO-BREAK SPACE}°F" in page and "Coast" in page and "North" not in page


def test_a_fault_shows_on_every_page_of_a_group_with_no_devices_until_it_is_mended(served):
    client, stranger = served.client(), served.client("stranger", groups=["vans"])
    served.report_fault(alert := fault("roads"))
    for path in ("/", "/roads", "/fleet", "/health", "/alerts", f"/alerts/{alert.id}"):
        assert alert.message in client.get(path).text, path
        assert alert.message not in stranger.get(path).text, path
    assert "the whole group" in client.get("/alerts").text
    assert [found["id"] for found in client.get("/api/alerts?state=ongoing").json()["items"]] == [alert.id]
    assert 'roadwatch_worker_silence_seconds{group="roads"} 0.0' in client.get("/metrics").text
    assert "a worker is silent" not in served.console.problems()
    served.report_fault(fault("roads", revision=1, end=moment(NOW + 60)))
    assert alert.message not in client.get("/").text


def test_once_such_a_group_has_readings_its_worker_can_be_silent(scene):
    scene.report_fault(fault("roads"))
    scene.feed(status("valley"))
    scene.report_fault(fault("roads", "worker_fault"))
    scene.console.database.sql.execute("UPDATE groups SET heard = heard - 300")
    assert scene.group("roads").worker_silent and scene.group("roads").now == NOW


def test_a_fault_is_no_driver_and_a_device_cannot_raise_the_banner(served):
    served.feed(trip("Ann", NOW - DAY), fault("vans"), driving("Ann", NOW, "worker_fault"))
    client = served.client()
    assert [row["driver"] for row in client.get("/api/groups/vans/drivers").json()["items"]] == ["Ann"]
    assert client.get("/fleet").text.count('id="fault-') == 1
