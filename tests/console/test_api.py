import csv
import io
import re

import httpx
import pytest

from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Quarantined, moment
from tests.console.scene import DAY, NOW, PASSWORD, Scene, driving, forecast, history, icing, status, trip, vehicle
from tests.servers import wait_for


def fill(scene):
    """Returns a path for every route that reads data."""
    drive, alert = trip("Ann", NOW - DAY), driving("Ann", NOW - DAY + 60)
    scene.feed(status("valley"), forecast("valley"), icing("valley"), drive, alert, vehicle("van-1", "Ann"))
    values = {"group": "vans", "alert_id": alert.id, "trip_id": drive.id, "station_id": "valley"}
    described = httpx.get(f"{scene.url}/openapi.json").json()["paths"]
    paths = [path for path, methods in described.items() if "get" in methods and path != "/healthz"]
    paths += ["/roads", "/fleet", "/alerts", "/health", "/alerts/{alert_id}", "/drivers/{group}"]
    paths += ["/trips/{group}/{trip_id}", "/stations/{group}/{station_id}"]
    paths += ["/tonight", "/tonight/log", "/tonight/verification"]
    return [
        path.format(**values | ({"group": "roads"} if "station_id" in path else {}))
        + ("?name=Ann" if re.search("driver($|s/)", path) else "?driver=Ann" if path.endswith("trips") else "")
        for path in paths
    ]


def test_every_route_needs_a_login_and_a_road_agency_never_sees_the_fleet(served):
    everyone, agency = served.client(), served.client("agency", groups=["roads"])
    paths = fill(served)
    assert len(paths) > 20
    for path in paths:
        assert everyone.get(path).status_code == 200, path
        assert httpx.get(served.url + path).status_code in (303, 401), path
        answer = agency.get(path)
        assert answer.status_code == 404 or "vans" not in path, path
        assert not re.search(r"Ann|van-1\b.*harsh|\"vans\"", answer.text), path
    dismissal = f"/api/alerts/{driving('Ann', NOW - DAY + 60).id}/state"
    assert agency.post(dismissal, json={"state": "dismissed"}).status_code == 404
    assert served.client("guest", "viewer").post(dismissal, json={"state": "dismissed"}).status_code == 403


def test_an_alert_about_the_whole_fleet_makes_no_driver_of_nobody(served):
    served.feed(trip("Ann", NOW - DAY), alert := driving(None, NOW, "emerging_risk", device="", lat=None, lon=None))
    client = served.client()
    for path in ("/fleet", "/alerts", f"/alerts/{alert.id}"):
        assert "the whole fleet" in client.get(path).text, path
    assert [row["driver"] for row in client.get("/api/groups/vans/drivers").json()["items"]] == ["Ann"]


def test_a_session_changes_nothing_without_its_csrf_token_and_ends_on_signing_out(served):
    served.feed(alert := icing("valley"))
    browser, path = httpx.Client(base_url=served.url), f"/api/alerts/{alert.id}/state"
    assert "HttpOnly" in browser.get(served.user("duty")).headers["set-cookie"]
    page = browser.get("/alerts")
    assert "unsafe" not in page.headers["content-security-policy"]
    token = {"x-csrf-token": re.search(r'data-csrf="(\w+)"', page.text)[1]}
    assert browser.post(path, json={"state": "acknowledged"}).status_code == 403
    assert browser.post(path, json={"state": "acknowledged"}, headers=token).json()["actions"][0]["by"] == "duty"
    cookies = dict(browser.cookies)
    browser.post("/logout", headers=token)
    assert httpx.get(f"{served.url}/api/alerts", cookies=cookies).status_code == 401


def test_signing_in_stays_on_this_site_and_guessing_is_cut_off(served):
    served.user("duty", password=PASSWORD)

    def sign_in(password, next="/", **headers):
        form = {"name": "duty", "password": password, "next": next}
        return httpx.post(f"{served.url}/login", data=form, headers=headers, timeout=60)

    assert sign_in(PASSWORD, "/fleet").headers["location"] == "/fleet"
    assert sign_in(PASSWORD, "//elsewhere.invalid").headers["location"] == "/"
    assert sign_in(PASSWORD, origin="http://elsewhere.invalid").status_code == 403
    assert [sign_in("wrong").status_code for _ in range(6)] == [401] * 5 + [429]
    assert sign_in(PASSWORD).status_code == 429


def test_the_first_start_prints_a_link_that_works_until_a_password_is_set(tmp_path, mosquitto, capsys):
    with Scene(tmp_path, broker_url=mosquitto.url) as scene:
        link = wait_for(lambda: re.search(r"Console: (\S+)", capsys.readouterr().out), "the link")[1]
        assert "mosquitto_pub" in httpx.Client(follow_redirects=True).get(link).text
        scene.accounts.set_password("admin", PASSWORD)
        assert httpx.get(link).status_code == 401
        assert scene.accounts.first_link(scene.url) is None


def test_it_refuses_to_face_the_network_without_tls(tmp_path):
    with pytest.raises(InputError, match="unencrypted"):
        Scene(tmp_path, http="0.0.0.0:8080").run()


def test_a_bulletin_sent_again_after_a_restart_counts_once(tmp_path, mosquitto):
    scene = Scene(tmp_path, broker_url=mosquitto.url)
    bad = Quarantined(group="roads", device="valley", time=moment(NOW), reason="no time", count=3)
    with scene:
        scene.publish(bad)
    with scene:
        scene.publish(bad, again=True)
        scene.publish(bad)
        client = scene.client()
        assert client.get("/api/groups/roads/quarantine").json()["items"][0]["count"] == 6
        assert 'roadwatch_worker_readings_total{worker="worker"} 7.0' in client.get("/metrics").text
        assert httpx.get(f"{scene.url}/healthz").status_code == 200
        mosquitto.kill()
        wait_for(lambda: httpx.get(f"{scene.url}/healthz").status_code == 503, "the console to notice")


def test_paging_gives_each_alert_once_while_new_ones_arrive(served):
    events = [driving("Ann", NOW - i // 3, device=f"van-{i}") for i in range(25)] + [icing("valley", at=NOW - 4)]
    served.feed(*events)
    client, seen, cursor = served.client(), [], ""
    while cursor is not None:
        page = client.get("/api/alerts", params={"limit": 4, "cursor": cursor}).json()
        seen, cursor = seen + [alert["id"] for alert in page["items"]], page["next"]
        served.feed(driving("Bob", NOW + len(seen)))
    assert sorted(seen) == sorted(event.id for event in events)
    for query in ("cursor=x", "limit=0", "since=soon", "severity=dire"):
        assert client.get(f"/api/alerts?{query}").status_code in (400, 422), query
    note = {"state": "new", "note": "x" * 100_000}
    assert client.post(f"/api/alerts/{seen[0]}/state", json=note).status_code == 413


def test_the_export_is_filtered_in_the_groups_zone_and_holds_no_formula(served):
    served.feed(alert := driving("=1+1", NOW), driving("Ann", NOW - DAY), driving("Ann", NOW + 3 * 3600))
    client = served.client()
    client.post(f"/api/alerts/{alert.id}/state", json={"state": "dismissed", "note": "@pothole,\nagain"})
    text = client.get("/api/alerts.csv?since=2026-01-13&until=2026-01-14").content.decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["driver"], row["note"], row["start"]) == ("'=1+1", "'@pothole,\nagain", "2026-01-13T22:00:00+02:00")


def test_a_station_is_the_same_on_influxdb_and_says_so_when_that_is_down(tmp_path, mosquitto, influx):
    answers = []
    for name, store in (("embedded", None), ("influx", StoreSettings(influx=influx.url))):
        with Scene(tmp_path / name, store, mosquitto.url) as scene:
            scene.console.series.write("roads", *history("valley", days=2))
            scene.feed(status("valley"), forecast("valley"))
            client = scene.client()
            answers.append(client.get("/api/groups/roads/stations/valley").json())
            assert "0.5&nbsp;°C" in client.get("/stations/roads/valley").text
            if store:
                influx.kill()
                assert "Past readings are out of reach" in client.get("/stations/roads/valley").text
    assert answers[0] == answers[1]
    assert len(answers[0]["readings"]) == 145


def test_the_commands_manage_users_and_tokens(served, roadwatch):
    data = ("--data", served.data)
    roadwatch("user", "add", "duty", "--group", "roads", *data, input="short\n", status=2)
    roadwatch("user", "add", "duty", "--group", "roads", *data, input=f"{PASSWORD}\n")
    assert served.accounts.verify_password("duty", PASSWORD)
    roadwatch("user", "change", "duty", "--role", "operator", *data)
    assert "duty\toperator\troads" in roadwatch("user", "list", *data).stdout
    token = roadwatch("token", "add", "scraper", "--group", "*", *data).stdout.strip()
    assert not any(token.encode() in file.read_bytes() for file in served.data.glob("console*"))
    client = httpx.Client(base_url=served.url, headers={"authorization": f"Bearer {token}"})
    assert client.get("/metrics").status_code == 200
    roadwatch("token", "remove", "scraper", *data)
    assert client.get("/metrics").status_code == 401
