from tests.faults.drill import drill, schedule


def test_kills_lose_no_reading_and_change_no_alert(tmp_path):
    undisturbed, _, repeats = drill(tmp_path / "calm", [], 1500)
    assert all(alerts for _, alerts in undisturbed.values())
    assert repeats == 0
    disturbed, kills, _ = drill(tmp_path / "killed", schedule(14, seed=7), 1500, speed=70)
    assert disturbed == undisturbed
    assert kills >= 9
