import pytest

from roadwatch.broker import session as session_module
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from tests.servers import wait_for


@pytest.mark.parametrize("speaks_version_5", [False, True])
def test_messages_sent_in_one_write_arrive_whole_however_the_polls_cut_them(mosquitto, monkeypatch, speaks_version_5):
    monkeypatch.setattr(session_module, "MAX_POLL_BYTES", 100)  # so that polls end with bytes read but not yet taken
    session = Session(BrokerSettings(urls=[mosquitto.url]), "bulk", {"t/#": 0}, durable=speaks_version_5)
    wait_for(lambda: session.poll(0.05) or session.connected, "the broker")
    assert session.speaks_version_5 == speaks_version_5
    sent = [(f"t/ž{size}", bytes([size % 251]) * size) for size in (*range(140), 16_370, 16_384, 200_000, 1)]
    session.publish_all(sent)
    heard = []
    wait_for(lambda: heard.extend(session.poll(0.05)) or len(heard) == len(sent), "the messages")
    assert [(message.topic, message.payload) for message in heard] == sent
    session.close()
