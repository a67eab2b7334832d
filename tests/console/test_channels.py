"""Messages through Apprise, to loopback stand-ins for mail, Telegram, Slack and others."""

import re
import socket
import time
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import count

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.pushover import NotifyPushover
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram
from apprise.plugins.twilio import NotifyTwilio
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.console.notifications.channels import open_channel
from roadwatch.console.notifications.message import Line, Message
from roadwatch.console.settings import Recipient
from roadwatch.console.views.health import deliveries
from tests.console.scene import DAY, Scene, icing, status
from tests.console.stand_ins import MAIL_PASSWORD, Services, mail_server, run_queue, web_server

TOKEN = "SimulatedSecretToken0123456789ab"
TELEGRAM = f"tgram://123456789:{TOKEN}"
SLACK_HOOK = f"slack://T0SIMULATE/B0SIMULATE/{TOKEN}"
SLACK_BOT = f"slack://xoxb-1234-1234-{TOKEN}"
TWILIO = f"twilio://AC{'a' * 32}:{TOKEN}@15550100000"
ICE = "The wet road is expected to freeze at about 03:40, with a chance of 85%. The surface is 2.0 °C & falling."


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """If Apprise moves an address that `services` replaces, the test fails before any other host is looked up."""
    look_up = socket.getaddrinfo

    def guarded(host, *rest, **options):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def services(monkeypatch):
    with web_server(Services) as server:
        server.received, server.refused = defaultdict(list), set()
        for service, attribute, path in (
            (NotifyTelegram, "notify_url", "telegram/bot"),
            (NotifySlack, "webhook_url", "slack"),
            (NotifySlack, "api_url", "slack/{}"),
            (NotifyDiscord, "notify_url", "discord"),
            (NotifyPushover, "notify_url", "pushover"),
            (NotifyTwilio, "notify_sms_url", "twilio/{sid}"),
        ):
            monkeypatch.setattr(service, attribute, f"{server.url}/{path}")
            monkeypatch.setattr(service, "request_rate_per_sec", 0)
        yield server


@pytest.fixture
def mail(tmp_path, monkeypatch, request):
    with mail_server(tmp_path, getattr(request, "param", "starttls")) as server:
        monkeypatch.setenv("SSL_CERT_FILE", str(server.ca_file))
        yield server


@pytest.fixture
def send(tmp_path, caplog):
    """Starts the console anew, feeds it, and sends what is due ten minutes after the last call. Gives Health's row."""
    minutes = count(10, 10)

    def run(url, *events):
        scene = Scene(tmp_path, notify={"duty": {"groups": ["roads"], "apprise": url, "send": ["alerts"]}})
        scene.feed(*events)
        run_queue(scene.console, time.time() + next(minutes) * 60)
        stored = "\n".join(scene.console.database.sql.iterdump())
        assert not any(secret in stored + caplog.text for secret in (TOKEN, MAIL_PASSWORD))
        return deliveries(scene.console, scene.group("roads"))[0]

    return run


def counts(server):
    return {target.partition("@")[0]: len(messages) for target, messages in server.received.items()}


@pytest.mark.parametrize(
    ("mail", "addresses"),
    [
        ("starttls", "to=a@example.org,b@example.org,c@example.org"),
        ("ssl", "to=b@example.org,a@example.org&cc=c@example.org"),
        ("starttls", "to=a@example.org,c@example.org&bcc=b@example.org&retry=2"),
    ],
    indirect=["mail"],
)
def test_each_mailbox_gets_an_alert_once_while_another_is_refused(mail, send, addresses):
    url, mail.refused["b@example.org"] = f"{mail.url}&{addresses}", "550 5.1.1 No such user"
    send(url, alert := icing("valley"))
    health = send(url)
    assert counts(mail) == {"a": 1, "c": 1}
    assert health.last_error == "b@example.org: the mail server refused the address (550 5.1.1 No such user)"
    mail.refused.clear()
    health = send(url)
    assert counts(mail) == {"a": 1, "b": 1, "c": 1}
    assert (health.sent, health.waiting, health.last_error) == (1, 0, "")
    assert alert.id in mail.received["b@example.org"][0].get_content()


def test_correcting_one_address_repeats_nothing_to_the_others(mail, send):
    assert "b@ is not a mail address" in send(f"{mail.url}&to=a@example.org&to=a@example.org,b@", icing("x")).last_error
    assert send(f"{mail.url}&to=a@example.org,b@example.org").sent == 1
    assert counts(mail) == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("url", "targets", "cause"),
    [
        (f"{TELEGRAM}/1001/1002/1003", ["1001", "1002", "1003"], "to 1002: Bad Request: chat not found"),
        (f"{TELEGRAM}/1001/1002/1003?overflow=split", ["1001", "1002", "1003"], "chat not found"),
        (f"{TELEGRAM}/1001 {TELEGRAM}/1002 {TELEGRAM}/1003", ["1001", "1002", "1003"], "chat not found"),
        (f"{SLACK_HOOK}/#a/#b/#c", ["#a", "#b", "#c"], "channel_not_found"),
        (f"{SLACK_BOT}/#a/#b/#c", ["#a", "#b", "#c"], "channel_not_found"),
        (f"{TWILIO}/15550100001/15550100002", ["+15550100002", "+15550100001"], "Phone Number"),
    ],
)
def test_each_target_of_a_url_gets_an_alert_once_while_another_is_refused(services, send, url, targets, cause):
    services.refused.add(targets[1])
    send(url, icing("valley"))
    assert cause in send(url).last_error
    assert counts(services) == dict.fromkeys(set(targets) - services.refused, 1)
    services.refused.clear()
    assert send(url).sent == 1
    assert counts(services) == dict.fromkeys(targets, 1)


def test_each_failure_of_mail_has_its_own_cause(mail, send, monkeypatch):
    url = f"{mail.url}&to=a@example.org"
    assert "refused the login (535)" in send(url.replace(MAIL_PASSWORD, TOKEN), icing("valley")).last_error
    assert "TLS failed" in send(url.replace("starttls", "ssl")).last_error
    mail.refused["a@example.org"] = f"452 4.2.2 Mailbox full, {MAIL_PASSWORD}"
    assert "452 4.2.2 Mailbox full, ***" in send(url).last_error
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "certificate is not trusted" in send(url).last_error


def test_a_dead_server_is_named_as_such(send, monkeypatch):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{dead.getsockname()[1]}"
        monkeypatch.setattr(NotifyTelegram, "notify_url", f"http://{address}/bot")
        urls = (
            f"mailto://{address}?from=r@example.org&to=a@example.org",
            f"{TELEGRAM}/1001",
            f"json://{address}/{TOKEN}",
        )
        for url in urls:
            assert "cannot be reached (connection refused)" in send(url, icing("valley")).last_error
        dead.listen()
        assert "did not answer in time" in send(f"{TELEGRAM}/1001?rto=0.05").last_error


def front(stations, name="Station {}"):
    """The last station to report is the only one with ice on it."""
    events = []
    for number in range(stations):
        severity = "critical" if number == stations - 1 else "warning"
        events += [status(f"s{number}", name=name.format(number)), icing(f"s{number}", severity, message=ICE)]
    return events


@pytest.mark.parametrize(
    ("url", "stations", "name", "all_named"),
    [
        (f"{TELEGRAM}/1001", 35, "Station {}", True),
        (f"{TELEGRAM}/1001", 200, "Station {}", True),
        (f"{TELEGRAM}/1001?format=markdown", 90, "Station {} (A1_x*)", False),
        (f"{TELEGRAM}/1001", 600, "Station {} <&> " + "\N{SNOWFLAKE}\N{ICE CUBE}" * 9, False),
        (f"{SLACK_HOOK}/#a", 400, "Station {}", True),
        (f"{SLACK_BOT}/#a?blocks=yes", 90, "Station {}", True),
        (f"discord://{'1' * 24}/{TOKEN}", 90, "Station {}", True),
        (f"pover://{'u' * 30}@{TOKEN[:30]}", 35, "Station {}", True),
        (f"{TWILIO}/15550100001", 90, "Station {}", False),
        (f"{TWILIO}/15550100001", 1, "Station {}", True),
    ],
    ids=lambda value: str(value)[:7],
)
def test_a_front_is_one_message_that_fits_with_the_worst_first(services, send, url, stations, name, all_named):
    health = send(url, *front(stations, name))
    assert (health.sent, health.last_error) == (1, "")
    ((text,),) = services.received.values()
    named = list(dict.fromkeys(map(int, re.findall(r"Station\s(\d+)", text))))
    left_out = re.search(r"and\s(\d+)\smore", text)
    assert named[0] == stations - 1
    assert len(named) + (int(left_out[1]) if left_out else 0) == stations
    assert not (all_named and left_out)
    assert "twilio" in url or ("/alerts" in text and "freeze" in text)


def test_a_url_that_asks_for_splitting_gets_every_line_once(services, send):
    url, events = f"{TELEGRAM}/1001/1002?overflow=split", front(40)
    services.refused.add("1002")
    send(url, *events)
    services.refused.clear()
    assert send(url).sent == 1
    for parts in services.received.values():
        assert len(parts) > 1 and [" ".join(parts).count(alert.id) for alert in events[1::2]] == [1] * 40


@given(st.lists(st.integers(1, 700), min_size=1, max_size=130), st.integers(30, 5000))
def test_a_text_fits_any_limit_and_opens_with_its_first_line(lengths, limit):
    lines = [Line(f"n{place}, {'x' * size}", "ICE", f"n{place}", ["earlier"]) for place, size in enumerate(lengths)]
    message = Message(topic="alerts", title="", lines=lines, note="Times are in UTC.", link="http://localhost/alerts")
    text = message.text_that(lambda text: len(text) <= limit)
    assert len(text) <= limit and text.removeprefix("ICE: ").startswith("n0")


def test_a_clock_that_is_set_back_does_not_put_a_channel_to_sleep(services, monkeypatch):
    class Yesterday(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(seconds=DAY)

    pauses = []
    monkeypatch.setattr(NotifySlack, "request_rate_per_sec", 1.2)
    monkeypatch.setattr(time, "sleep", pauses.append)
    channel = open_channel("duty", Recipient(groups=["*"], apprise=f"{SLACK_HOOK}/#a"))
    for _ in range(2):
        channel.send("id", Message(topic="test", title="Test", lines=[Line("Test")]))
        monkeypatch.setattr("apprise.url.datetime", Yesterday)
    assert counts(services) == {"#a": 2} and max(pauses) <= 1.2
