"""The map's API, and the map in a browser, on a generated extract."""

import numpy as np
import pytest
from playwright.sync_api import expect

from roadwatch.console.views import road_map
from roadwatch.console.views.trip_speeds import stretches_of
from roadwatch.models.settings import GroupSettings, ResolvedSettings, RoadMap
from roadwatch.store.road_maps import RoadMaps
from roadwatch.telemetry.lists import Zone
from roadwatch.telemetry.readings import Readings
from tests.console.scene import DAY, NOW, Scene, driving, status, trip, vehicle
from tests.pavement.nights import TWO_PM, night_forecast
from tests.roads.maps import drive, network_of, position, way, write_osm

MARKUP = "<img src=x>Š"
CORNERS = [(0, 0), (1000, 0), (1000, 1000), (2000, 1000), (3000, 1000)]
WAYS = [
    way(1, CORNERS[0:2], maxspeed=70, name=MARKUP),
    way(2, CORNERS[1:3], maxspeed=40, name="North Road"),
    way(3, CORNERS[2:4], maxspeed=57),
    way(4, CORNERS[3:5], "residential"),
]
START = NOW - DAY
expect.set_options(timeout=60_000)


def readings(start=START, **changes):
    """At 60 km/h along all four ways."""
    columns = drive(CORNERS, kmh=59.9, start=start) | changes
    return Readings.of(columns.pop("time"), "van-1", **columns)


def station(name, outlook, place, at=NOW):
    lat, lon = position(*place)
    return status(name, outlook, at, lat=float(lat), lon=float(lon))


def bands(recorded, network=None, zones=(), **settings):
    resolved = ResolvedSettings(settings=GroupSettings(driving=settings), zones=list(zones))
    return [(stretch.band, stretch.limit) for stretch in stretches_of(recorded, resolved, network)]


@pytest.fixture(scope="module")
def webgl_flags():
    return []


@pytest.fixture
def mapped(served):
    folder = served.data / "roads"
    extract = RoadMap(str(folder), RoadMaps(folder).add(write_osm(served.data / "town.osm", WAYS)))
    served.road_maps.update(roads=extract, vans=extract)
    served.feed(station("bridge", "clear", (100, 0)), station("ridge", "icing_expected", (1000, 900)))
    return served


def test_a_trip_is_held_against_the_limits_in_the_order_of_an_alert():
    network = network_of(WAYS)
    on_map = [("within", 70), ("over", 40), ("slightly_over", 57), ("unknown", None)]
    assert bands(readings(), network) == on_map
    assert bands(readings(speed=np.nan), network) == on_map
    assert bands(readings()) == [("unknown", None)]
    assert bands(readings(speed_limit=80.0), network) == [("within", 80)]
    assert bands(readings(), network, speed_limit=50) == [("over", 50), ("over", 40), ("over", 50)]
    assert bands(readings(), network, corrected_limits={2: 70})[:2] == [("within", 70), ("slightly_over", 57)]
    edges = np.array([[51, 0, 53, 0], [53, 0, 53, 2], [53, 2, 51, 2], [51, 2, 51, 0]], float)
    assert bands(readings(), network, zones=[Zone("Town", 65, edges)]) == [("within", 65)]


def test_one_wild_reading_or_a_stuck_sensor_is_not_shown_as_speeding():
    speed = readings().column("speed").copy()
    speed[20] = 110
    assert bands(readings(speed=speed), speed_limit=70) == [("within", 70)]
    assert bands(readings(speed=190.0), speed_limit=70) == [("unknown", 70)]
    assert bands(readings()[:1], speed_limit=70) == []


def test_the_roads_of_a_box_are_bounded_and_a_bad_box_is_refused(mapped, monkeypatch):
    viewer, path = mapped.client(role="viewer", groups=["roads"]), "/api/groups/roads/map/roads"
    south, west = position(900, 400)
    box = {"south": south, "west": west, "north": south + 0.001, "east": west + 0.003}
    assert [road["name"] for road in viewer.get(path, params=box).json()["roads"]] == ["North Road"]
    whole = viewer.get(path).json()
    assert (len(whole["roads"]), whole["has_more"], whole["credit"]) == (4, False, "© OpenStreetMap contributors")
    for bound, most, count in (("MOST_ROADS", 3, 3), ("MOST_POINTS", 5, 2)):
        monkeypatch.setattr(road_map, bound, most)
        answer = viewer.get(path).json()
        assert [road["kind"] for road in answer["roads"]] == ["primary"] * count and answer["has_more"]
    for query, code in (("south=nan", 422), ("east=181", 422), ("south=2&north=1", 400)):
        assert viewer.get(f"{path}?{query}").status_code == code
    mapped.road_maps.clear()
    assert viewer.get(path).json() == {"roads": [], "has_more": False, "credit": None}


def test_a_route_follows_the_roads_only_where_there_is_an_extract(mapped):
    client, path = mapped.client(), "/api/groups/roads/map/routes"
    (north,) = client.get(path).json()["routes"]
    assert np.allclose(north["points"], [position(100, 0), position(1000, 0), position(1000, 900)], atol=2e-5, rtol=0)
    mapped.feed(station("ridge", "clear", (800, 1200)))  # as if its coordinates were rounded
    assert np.allclose(client.get(path).json()["routes"][0]["points"][1], position(1000, 0), atol=2e-5, rtol=0)
    mapped.road_maps.clear()
    assert len(client.get(path).json()["routes"][0]["points"]) == 2


def test_a_route_with_no_length_has_an_estimate_by_road_that_is_in_no_total(mapped):
    def tonight(ridge):
        stations = station("bridge", "clear", (100, 0), TWO_PM), station("ridge", "clear", ridge, TWO_PM)
        mapped.feed(*stations, night_forecast("bridge", issued=TWO_PM), now=TWO_PM)
        return client.get("/tonight").text

    client = mapped.client()
    assert "an estimate, on 1.8 km of road" in tonight((1000, 900)).replace("\N{NO-BREAK SPACE}", " ")
    assert client.get("/api/groups/roads/plan").json()["salt"] == {"tonnes": {}, "not_known": ["North"]}
    assert "an estimate, on" not in tonight((9000, 9000))


def test_a_trip_whose_end_never_came_does_not_take_the_next_drivers_speeds(mapped):
    mapped.feed(lost := trip("Ann", START - 600, ended=False), later := trip("Bob", START))
    mapped.console.series.write("vans", readings())
    client = mapped.client()
    counts = [len(client.get(f"/api/groups/vans/trips/{t.id}/speeds").json()["stretches"]) for t in (lost, later)]
    assert counts == [0, 4]
    assert client.get(f"/api/groups/roads/trips/{later.id}/speeds").status_code == 404


def on_map(page, script):
    return page.evaluate(f"(map => {script})(document.querySelector('road-map').map)")


def wait_until_drawn(page, layer, field, value):
    found = f"map?.getLayer('{layer}') && map.queryRenderedFeatures({{layers: ['{layer}']}})"
    for _ in range(100):
        if value in on_map(page, f"(({found}) || []).map(feature => feature.properties.{field})"):
            return
        page.wait_for_timeout(250)
    raise AssertionError(f"{value} is not in the layer {layer}: {page.errors}")


def wait_for_road(page, name):
    """Which names the library finds room to write differs from run to run, so this asks what it was given."""
    roads = "document.querySelector('road-map').map.querySourceFeatures('ground')"
    page.wait_for_function(f"name => {roads}.some(road => road.properties.name === name)", arg=name)
    assert on_map(page, "map.getLayoutProperty('names', 'text-field')") == ["get", "name"]


def pixel_of(page, place):
    lat, lon = position(*place)
    return on_map(page, f"({{...map.project([{lon}, {lat}])}})")


@pytest.mark.parametrize("page", [375], indirect=True)
def test_the_map_draws_roads_and_routes_offline_and_keeps_its_view(mapped, page):
    asked = []
    page.context.on("request", lambda request: asked.append(request.url))
    page.goto(mapped.user("duty"))
    wait_until_drawn(page, "solid", "shape", "icing_expected")
    expect(page.locator("road-map .credit")).to_contain_text("© OpenStreetMap contributors")
    page.get_by_role("button", name="Zoom in").press("Enter")
    wait_for_road(page, "North Road")
    page.wait_for_function("() => !document.querySelector('road-map').map.isMoving()")
    view = "[map.getZoom(), ...map.getCenter().toArray()]"
    zoomed = on_map(page, view)
    page.locator("road-map canvas").press("ArrowRight")
    page.wait_for_function("() => !document.querySelector('road-map').map.isMoving()")
    moved = on_map(page, view)
    assert moved[1] > zoomed[1]

    mapped.publish(station("ridge", "icing", (1000, 900)))
    wait_until_drawn(page, "solid", "shape", "icing")
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(
        "() => document.querySelector('road-map').map.getPaintProperty('labels', 'text-color') === '#e8eef5'"
    )
    assert on_map(page, view) == moved
    page.get_by_role("button", name="Show everything").click()
    assert on_map(page, view)[0] < moved[0]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    wait_until_drawn(page, "marks", "label", "Bridge")
    assert page.errors == [] and all(url.removeprefix("blob:").startswith(mapped.url) for url in asked)
    page.locator("road-map canvas").click(position=pixel_of(page, (100, 0)))
    page.wait_for_url("**/stations/roads/bridge")


def test_a_trip_is_coloured_by_its_speed_and_names_stay_text(mapped, page):
    driven = trip("Ann", START)
    driven.route = [tuple(map(float, position(*corner))) for corner in CORNERS]
    mapped.feed(driven, driving("Ann", START + 60, lat=None, lon=None))
    mapped.console.series.write("vans", readings())
    assert page.request.get(mapped.user("manager", "viewer")).ok
    page.goto(f"{mapped.url}/trips/vans/{driven.id}")
    wait_until_drawn(page, "solid", "shape", "over")
    wait_for_road(page, MARKUP)
    page.locator("road-map canvas").hover(position=pixel_of(page, (1000, 500)))
    expect(page.locator("road-map .tip")).to_have_text("Up to 60 km/h: limit 40 km/h")
    expect(page.locator("line-chart")).to_contain_text("Forward (g)")
    assert page.errors == []


def test_tiles_come_from_where_the_setting_says(tmp_path, mosquitto, page):
    page.route("https://tiles.invalid/**", lambda route: route.fulfill(status=204))
    tiles = {"tiles": "https://tiles.invalid/{z}/{x}/{y}.png", "tiles_credit": MARKUP}
    with Scene(tmp_path, broker_url=mosquitto.url, **tiles) as scene:
        scene.feed(status("valley", name=MARKUP))
        with page.expect_request("https://tiles.invalid/13/4642/2591.png"):  # the tile that holds 55°N 24°E
            page.goto(scene.user("wall", "viewer"))
        expect(page.locator("road-map .credit")).to_have_text(MARKUP)
        wait_until_drawn(page, "marks", "label", MARKUP)
        page.locator("road-map canvas").hover()
        expect(page.locator("road-map .tip")).to_contain_text(MARKUP)
        assert page.errors == []


def test_a_group_with_no_extract_has_a_grid_and_a_scale(served, page):
    served.feed(vehicle("van-1", "Ann"))
    page.goto(served.user("manager"))
    wait_until_drawn(page, "grid", "name", "24°E")
    wait_until_drawn(page, "marks", "label", "van-1")
    expect(page.locator("road-map .scale")).to_contain_text("km")
    expect(page.locator("road-map .credit")).to_have_text("")
    assert page.errors == []


def test_without_webgl_the_marks_are_a_live_list_of_links(served, page):
    page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
    served.feed(vehicle("van-1", MARKUP), trip(MARKUP, START))
    page.goto(served.user("manager"))
    expect(page.locator("road-map")).to_contain_text("no WebGL")
    page.locator("road-map a").focus()
    served.publish(vehicle("van-1", MARKUP, speed=70.0))
    expect(page.locator("road-map li")).to_contain_text(f"van-1: {MARKUP}, 70 km/h")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(MARKUP)
    assert page.errors == []
