"""What an agent with a fast accelerometer tells the cab, and what it sends, as a process on a real broker."""

from tests.driving.drives import START
from tests.driving.phones import X_UP, journey, phone, receiver, recorded, together
from tests.edge.test_agent import end_input, send
from tests.servers import wait_for


def test_the_cab_is_warned_at_once_of_a_push_that_the_receiver_then_contradicts(tmp_path, desk, start_agent):
    readings = together(phone(journey(10, (2, -0.55), 10), X_UP, hertz=50), receiver(journey(22)))
    agent = start_agent("-", "--device", "van")
    send(agent, readings[readings.time < START + 11])
    wait_for(lambda: "harsh_manoeuvre" in (tmp_path / "cab.log").read_text(), "the warning")
    send(agent, readings[readings.time >= START + 11])
    assert end_input(agent) == 0
    assert len(desk.readings) > 20 and desk.alerts == []


def test_a_crash_is_sent_as_critical(desk, start_agent):
    agent = start_agent("-", "--device", "van")
    send(agent, recorded(journey(10, (0.1, -17), 12, speed=60, easing_s=0.02), X_UP, hertz=100))
    assert end_input(agent) == 0
    assert [(alert.kind, alert.severity) for alert in desk.alerts] == [("suspected_crash", "critical")]
