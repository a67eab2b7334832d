import threading

from roadwatch.stream.weather_poller import poll_weather
from tests.weather.stand_in import stand_in
from tests.worker.bench import NOW, weather


def test_a_group_gets_forecasts_for_reported_coordinates_while_anothers_server_hangs(bench):
    stop = threading.Event()
    with stand_in() as server, stand_in() as hanging:
        hanging.reply = lambda _: stop.wait(60) and None
        bench.start(f"""
            groups.a.pavement.weather.url = "{hanging.url}"
            groups.g.pavement.weather.url = "{server.url}"
            groups.g.pavement.places.bridge = {{ lat = 51, lon = 24 }}
        """)
        row = weather(NOW)[1] | {"lat": 50, "lon": 24}
        bench.cycle(("a/s/telemetry", row), ("g/s/telemetry", row))
        bench.run_until(NOW + 100)
        (poller := threading.Thread(target=poll_weather, args=(bench.worker.groups, stop))).start()
        try:
            queue = next(group.weather for group in bench.worker.groups if group.name == "g")
            got = [queue.get(timeout=20) for _ in range(2)]
        finally:
            stop.set()
            poller.join()
    assert {forecast.station: forecast.air_temp[0] for forecast in got} == {"s": 50, "bridge": 51}
