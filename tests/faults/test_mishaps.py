from tests.faults.live_site import Site
from tests.faults.mishaps import mix


def test_a_mix_of_mishaps_loses_no_reading_and_no_alert(tmp_path):
    with Site(tmp_path) as site:
        counts = mix(site.start(), 30, seed=3, apart_s=0.3, long_share=0)
        readings, alerts = site.settle(120)
    assert len(counts) >= 6
    assert not any(readings.values()) and not any(alerts.values()), (readings, alerts)
