import pytest
from playwright.sync_api import expect

from roadwatch.telemetry.events import ModelStatus, Quarantined, Rules, RuleText, Score, moment
from roadwatch.telemetry.readings import Readings
from tests.console.scene import (
    DAY,
    NOW,
    PASSWORD,
    Scene,
    bridge,
    driving,
    forecast,
    history,
    icing,
    status,
    trip,
    vehicle,
)

MARKUP = '<img src=x onerror=alert(1)> O\'Neil/../"Bob"'
at_both_widths = pytest.mark.parametrize("page", [1440, 375], indirect=True, ids=["desktop", "phone"])
expect.set_options(timeout=60_000)


def check(page, selector, text):
    expect(page.locator(selector).first).to_contain_text(text)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{page.url} scrolls sideways"
    assert page.errors == []


def confirm(page, button, note):
    page.get_by_role("button", name=button).first.click()
    page.get_by_label("Note").fill(note)
    page.get_by_role("button", name="Confirm").click()


@at_both_widths
def test_a_duty_officers_night(served, page):
    served.user("duty", groups=["roads"], password=PASSWORD)
    served.console.series.write("roads", *history("valley", days=2))
    page.goto(served.url)
    page.get_by_label("Name").fill("duty")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    check(page, "main", "No device has reported yet")

    served.publish(status("valley"), status("bridge", lat=55.2), forecast("valley"), vehicle("van-1", "Ann"))
    check(page, ".route", "Unknown, it has never reported")
    expect(page.locator("#tab-fleet")).to_have_count(0)
    served.publish(status("valley", "icing_expected"), icing("valley"))
    check(page, ".route", "Freezes about 03:40, 85%, wet road")
    check(page, "#waiting", "The wet road may freeze.")

    confirm(page, "Mark as treated", "20 g/m²")
    check(page, ".route", "treated until 02:00")
    check(page, ".route", "Freezes about 03:40")
    page.locator("a.road").first.click()
    check(page, "line-chart", "Road forecast")
    check(page, "#record", "0.5 °C")
    check(page, ".facts", "wet road")
    confirm(page, "Acknowledge", MARKUP)
    check(page, ".alert", "Acknowledged by duty")
    check(page, ".alert q", MARKUP)

    scores = [Score("MAE at +3 h (°C)", 0.8, 2.6, "no change", 40)]
    served.publish(
        ModelStatus(group="roads", kind="pavement", bundle="b1", time=moment(NOW), trained_until=None, scores=scores),
        Quarantined(group="roads", device="ridge", time=moment(NOW), reason="no time", sample=MARKUP),
    )
    page.get_by_role("link", name="Health").click()
    check(page, "#model-pavement", "2.60")
    check(page, "#quarantine", MARKUP)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()


@at_both_widths
def test_a_fleet_managers_morning(tmp_path, mosquitto, page):
    with Scene(tmp_path, broker_url=mosquitto.url, units={"speed_unit": "mph"}) as scene:
        rules = Rules(group="vans", time=moment(NOW), driver=MARKUP, rules=[RuleText("Brakes hard at night", 9, 0.8)])
        scene.feed(trip("Ann", NOW - DAY, device="van-2"), vehicle("van-1", MARKUP), rules)
        scene.feed(trip(MARKUP, NOW - 2 * DAY, 50), trip(MARKUP, NOW - DAY, 50))
        scene.feed(*(driving(MARKUP, NOW - DAY + 60 * minute, late=True) for minute in range(5)))
        page.goto(scene.user("manager", groups=["vans"]))
        check(page, "#drivers tbody tr", "Ann")
        check(page, "road-map", "no WebGL")
        page.locator("road-map a").click()
        check(page, "h1", MARKUP)
        check(page, "#score", "50")
        check(page, "#parts", "not measured")
        check(page, "#rules", "Brakes hard at night")
        check(page, "#rules", "True in 80% of 9 such hours")
        check(page, "#trend line-chart", "Score")

        page.locator("#trips th a").first.click()
        check(page, "#counts", "31.1 mi")
        check(page, "line-chart", "Forward (g)")
        check(page, ".alert", "late")
        page.get_by_role("link", name="Harsh braking").first.click()
        check(page, "main", "50 mph")
        expect(page.get_by_role("button", name="Acknowledge")).to_be_in_viewport()
        confirm(page, "Dismiss as false", "A deer")
        check(page, "#handling", "Dismissed as false by manager")
        page.get_by_role("link", name="Fleet").click()
        check(page, "#drivers tbody tr:nth-child(2) .score b", "57")

        page.locator("#tab-alerts").click()
        page.get_by_role("link", name="Dismissed").click()
        page.get_by_text("Filter").click()
        page.get_by_label("Driver").fill(MARKUP)
        page.get_by_role("button", name="Apply").click()
        page.wait_for_url("**driver=*")
        expect(page.locator(".alert")).to_have_count(1)
        with page.expect_download() as download:
            page.get_by_role("link", name="Export as CSV").click()
        assert download.value.path().read_text().count("A deer") == 1
        check(page, ".alert", "A deer")


@pytest.mark.parametrize("page", [375], indirect=True)
def test_a_stations_sensors_fit_a_phone_and_their_names_stay_text(served, page):
    served.console.series.write("roads", Readings.of([NOW - 600, NOW], "bridge", sensor=MARKUP, surface_temp=1.0), [])
    served.feed(bridge("icing", deck=MARKUP))
    page.goto(served.user("duty"))
    page.goto(f"{served.url}/stations/roads/bridge")
    for text in (MARKUP, "0.25", "ice watch", "wet and salted", "−4.0 °C", "Clear, last reading 60 min ago"):
        check(page, "#sensors", text)
    check(page, "#chart .legendtext", f"Road, {MARKUP}")


def test_a_page_says_when_it_loses_its_connection_and_recovers(tmp_path, mosquitto, page):
    scene = Scene(tmp_path, broker_url=mosquitto.url, units={"temperature_unit": "F"})
    with scene:
        scene.feed(status("valley"))
        page.goto(scene.user("wall", "viewer"))
        check(page, "#routes", "35.6 °F")
        expect(page.get_by_role("button", name="Mark as treated")).to_have_count(0)
    expect(page.locator("#offline")).to_contain_text("Connection lost")
    scene.feed(icing("valley"))
    with scene:
        expect(page.locator("#waiting")).to_contain_text("The wet road may freeze.")
        expect(page.locator("#offline")).to_be_hidden()
