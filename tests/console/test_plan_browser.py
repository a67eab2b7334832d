from datetime import datetime

from playwright.sync_api import expect

from tests.console.scene import DAY, HOUR, Scene, history, status
from tests.console.test_browser import MARKUP, at_both_widths, check, confirm
from tests.console.test_plan import TWO_PM, log, store_night, weather
from tests.pavement.nights import night_forecast
from tests.servers import wait_for

NORTH, SOUTH = '[id="plan/North"]', '[id="plan/South"]'


@at_both_widths
def test_an_officers_night_from_the_plan_to_its_verification(tmp_path, mosquitto, page):
    scene = Scene(tmp_path, broker_url=mosquitto.url)
    with scene:
        page.goto(scene.user("duty"))
        page.goto(f"{scene.url}/tonight")
        check(page, "main", "No station has reported yet")
        weather(scene)
        check(page, NORTH, "Treat: 8 g/m² of dry salt, start by 20:00")
        check(page, "#salt", "2.8 t")
        confirm(page, "Accept 2 proposals", MARKUP)
        check(page, f"{SOUTH} .decision", "Decided: No action")
        check(page, f"{NORTH} .decision q", MARKUP)

        weather(scene, TWO_PM + HOUR, valley={"mechanism": "snow"})
        check(page, "#turned-roads", "South")
        page.locator(SOUTH).get_by_role("button", name="Change").click()
        expect(page.get_by_label("Rate")).to_be_hidden()
        page.get_by_label("Action").select_option("Treat")
        page.get_by_label("Rate").fill("25")
        page.get_by_label("Start by").select_option("Tue 19:30")
        page.get_by_role("button", name="Confirm").click()
        check(page, f"{SOUTH} .decision", "Treat: 25 g/m² of dry salt, start by 19:30")
        expect(page.locator("#turned-roads")).to_have_count(0)
        check(page, "#salt", "besides 1 route with no length")

        page.locator(SOUTH).get_by_role("button", name="Record a treatment").click()
        page.get_by_label("Spread at").select_option("Tue 14:00")
        page.get_by_role("button", name="Confirm").click()
        check(page, f"{SOUTH} .salt", "An estimated 17 g/m² is left")
        page.get_by_role("link", name="Log").click()
        check(page, "#log li", "Treated at 14:00: 25 g/m² of dry salt")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export as CSV").click()
        assert len(download.value.path().read_text().splitlines()) == 6
        page.emulate_media(media="print")
        expect(page.locator(".bar")).to_be_hidden()
        expect(page.get_by_text("Times are in Europe/Vilnius")).to_be_visible()
        page.emulate_media(media="screen")
        page.goto("about:blank")
    store_night(scene)
    weather(scene, TWO_PM + DAY)
    with scene:
        page.goto(f"{scene.url}/tonight/verification")
        check(page, "#misses", "13 Jan 2026 South")
        check(page, "#outcome-logged", "25 g/m²")


def test_a_start_in_the_hour_that_the_clocks_repeat_in_fahrenheit_and_miles(tmp_path, mosquitto, page):
    eve = datetime.fromisoformat("2026-10-24T14:00+03:00").timestamp()
    with Scene(tmp_path, broker_url=mosquitto.url, units={"temperature_unit": "F", "speed_unit": "mph"}) as scene:
        weather(scene, eve, rises_at=15)
        page.goto(scene.user("duty"))
        page.goto(f"{scene.url}/tonight")
        for text in ("29.3 °F", "8 g/m² (104 lb/lane-mile)", "start by 03:00 EEST", "31.1 mi"):
            check(page, NORTH, text)
        assert "°C" not in page.locator("main").text_content()
        page.locator(NORTH).get_by_role("button", name="Change").click()
        page.get_by_label("Start by").select_option("Sun 03:30 EET")
        page.get_by_role("button", name="Confirm").click()
        wait_for(lambda: log(scene), "the decision")
        assert log(scene)[0].start.isoformat() == "2026-10-25T01:30:00+00:00"


def test_a_stations_page_shows_the_minimum_the_chance_and_what_is_to_fall(served, page):
    served.console.series.write("roads", *history("valley", days=1))
    forecast = night_forecast("valley", mechanism="snow", snow_mm=list(range(24)), rain_mm=[0.0] * 24)
    served.feed(status("valley", at=TWO_PM), forecast, now=TWO_PM)
    page.goto(served.user("wall", "viewer"))
    page.goto(f"{served.url}/stations/roads/valley")
    check(page, "#minimum", "−1.5 °CMinimum in 18 h, likely −2.5 to −0.5")
    check(page, "#chance", "80%Chance of ice in 18 h: snow")
    check(page, "#chart line-chart", "Minimum")
    check(page, "#ice line-chart", "Snow (mm)")
    page.goto(f"{served.url}/tonight")
    check(page, SOUTH, "Heavy snow")
    expect(page.locator("main button")).to_have_count(0)
