"""Checks an installation from outside, changing nothing, and says what to fix."""

import logging
import secrets
import shutil
import sqlite3
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from roadwatch.broker import topics
from roadwatch.broker.certificates import validity
from roadwatch.broker.delivery import RESEND, decode_envelope
from roadwatch.broker.events import EventBatch
from roadwatch.broker.session import CONNECT_TIMEOUT_S, Session
from roadwatch.console.database import CONSOLE_FILE
from roadwatch.console.notifications.routing import Filter
from roadwatch.models.pavement.model import STARTER_FOLDER
from roadwatch.settings import Settings
from roadwatch.store.bundles import Bundles, load_bundle
from roadwatch.store.disk import LEAST_FREE_MB
from roadwatch.store.group_settings import resolve
from roadwatch.store.journal import JOURNAL_FILE
from roadwatch.store.series import EMBEDDED_FILE, open_series
from roadwatch.stream.checks import MAX_AHEAD_S
from roadwatch.telemetry.errors import RoadwatchError

RENEW_WITHIN_DAYS = 60
CLOCKS_APART_S = 30.0
WORKER_WAIT_S = RESEND.longest_s + 2  # with the console down, a worker is heard only when it sends again

_RENEW = "Run `roadwatch renew-certificate`, or renew it where it came from."
_SET_CLOCK = "Keep every machine's clock on NTP: `timedatectl set-ntp true`."
_BROKER_REMEDIES = {
    "mismatch": "Use a name that is in the certificate, or run `roadwatch renew-certificate --host NAME`.",
    "expired": _RENEW,
    "not yet valid": _SET_CLOCK,
    "certificate": "Set broker.ca_file to the CA that signed the broker's certificate.",
    "refused us": "Check the user names and passwords under [broker].",
    "subscription": "Let this login read roadwatch/v1/_workers/+/events.",
}


class Finding(NamedTuple):
    subject: str
    text: str
    remedy: str | None = None  # None when all is well


class Doctor:
    def __init__(self, settings: Settings, settings_file: Path) -> None:
        self._settings, self._file = settings, settings_file
        self._lead_s: dict[str, float] = {}  # how far other clocks are ahead of ours

    def examine(self) -> Iterator[Finding]:
        logging.getLogger(Session.__module__).setLevel(logging.ERROR)
        checks = {
            "secrets": self._secrets,
            "certificates": self._certificates,
            "broker": self._brokers,
            "data": self._data,
            "series": self._series,
            "clock": self._clock,
            "models": self._models,
            "groups": self._groups,
            "recipients": self._recipients,
        }
        for subject, check in checks.items():
            try:
                yield from check()
            except (RoadwatchError, OSError) as error:
                yield Finding(subject, str(error), "Mend that, and run `roadwatch doctor` again.")

    def _secrets(self) -> Iterator[Finding]:
        holds_secrets = self._file.exists() and "SecretStr(" in repr(self._settings)
        for file in filter(None, (self._file if holds_secrets else None, self._settings.console.tls_key)):
            if file.stat().st_mode & 0o007:
                yield Finding("secrets", f"every user of this machine can read {file}", f"Run `chmod 600 {file}`.")
        broker = self._settings.broker
        for url in map(urlsplit, broker.urls):
            if url.scheme == "mqtt" and url.hostname not in ("127.0.0.1", "::1", "localhost"):
                yield Finding("secrets", f"{url.geturl()} is not encrypted", "Use mqtts://; see `roadwatch init`.")

    def _groups(self) -> Iterator[Finding]:
        """Only on a worker's machine, since no other needs the groups' lists."""
        settings = self._settings
        if (settings.data / JOURNAL_FILE).exists():
            for table in settings.worker.owned_tables(settings.defaults, settings.groups):
                resolve(table)
            yield Finding("groups", "their maps, station lists, rosters and zones can be read")

    def _recipients(self) -> Iterator[Finding]:
        """Only on the console's machine, which knows what has been reported and sent."""
        settings, file = self._settings, self._settings.data / CONSOLE_FILE
        if not file.exists():
            return
        with suppress(sqlite3.Error), closing(sqlite3.connect(file, timeout=30)) as sql:  # `_data` reports damage
            reported = [name for (name,) in sql.execute("SELECT name FROM groups")]
            last_errors = dict(sql.execute("SELECT recipient, error FROM last_attempts"))
            for name, recipient in settings.console.notify.items():
                # A group that the settings name may be yet to report, and on a new installation any may.
                groups = [*(reported or recipient.groups), *settings.groups, *settings.worker.groups]
                mistakes = Filter(recipient, sql, settings.console.device_kinds, settings.group).mistakes(groups)
                for mistake in mistakes:
                    yield Finding("recipients", f"{name}: {mistake}", f"Edit [console.notify.{name}].")
                if error := last_errors.get(name):
                    remedy = "Mend that. This clears when the console gets a message through."
                    yield Finding("recipients", f"{name} was not reached: {error}", remedy)
                elif not mistakes:
                    yield Finding("recipients", f"{name} has no unknown name in its filters, and is not failing")

    def _certificates(self) -> Iterator[Finding]:
        broker, store, console = self._settings.broker, self._settings.store, self._settings.console
        for file in filter(None, (broker.ca_file, store.ca_file, console.tls_certificate)):
            yield _certificate(str(file), Path(str(file)).read_bytes())
        for url in map(urlsplit, broker.urls):
            if url.scheme == "mqtts":
                with suppress(OSError):  # the broker's own check says why
                    pem = ssl.get_server_certificate((url.hostname or "", url.port or 8883), timeout=CONNECT_TIMEOUT_S)
                    yield _certificate(f"that of {url.geturl()}", pem.encode())

    def _brokers(self) -> Iterator[Finding]:
        broker, listened = self._settings.broker.for_service("doctor"), False
        events = {topics.topic(topics.WORKERS, topics.ANY, "events"): 0}
        for url in broker.addresses:
            one = broker.model_copy(update={"urls": [url]})
            with closing(Session(one, f"roadwatch-doctor-{secrets.token_hex(4)}", events)) as session:
                while not (session.connected or session.problem):
                    session.poll(0.1)
                if problem := session.problem:
                    start = "Start it, or correct broker.urls." if broker.urls else "Start `roadwatch serve`."
                    remedy = next((text for sign, text in _BROKER_REMEDIES.items() if sign in problem), start)
                    yield Finding("broker", problem, remedy)
                    continue
                yield Finding("broker", f"{url} accepts us")
                if not listened:
                    listened = True
                    yield from self._worker(session)

    def _worker(self, session: Session) -> list[Finding]:
        """Its events tell of the present only while a console takes them. Otherwise it repeats the oldest."""
        name, deadline = self._settings.worker.name, time.monotonic() + WORKER_WAIT_S
        others = set()
        first_floors: dict[str, int] = {}  # by epoch. The floor rises with each of the console's answers
        faults: list[Finding] = []
        while time.monotonic() < deadline:
            for message in session.poll(0.2):
                with suppress(ValueError, RecursionError):
                    envelope = decode_envelope(message.payload)
                    batch = msgspec.json.decode(envelope.body, type=EventBatch)
                    if batch.live and batch.clocks:
                        self._lead_s[f"worker {batch.worker}"] = max(batch.clocks.values()).timestamp() - time.time()
                    if batch.worker != name:
                        others.add(batch.worker)
                        continue
                    if not first_floors:
                        deadline = time.monotonic() + WORKER_WAIT_S
                    faults = list(_faults_of(batch))
                    if envelope.floor > first_floors.setdefault(envelope.epoch, envelope.floor):
                        return faults or [Finding("worker", f"{name} is running")]
        if first_floors:
            unheard = f"{name} is running, but no console takes its events, so nobody is notified"
            return [*faults, Finding("worker", unheard, "Start `roadwatch serve --only console`, or read its log.")]
        if others and not (self._settings.data / JOURNAL_FILE).exists():
            return [Finding("worker", f"none runs here; heard {', '.join(sorted(others))}")]
        return [Finding("worker", f"{name} is silent", "Start `roadwatch serve`, or read its log.")]

    def _data(self) -> Iterator[Finding]:
        data = self._settings.data
        if not data.is_dir():
            yield Finding("data", f"{data} does not exist", "Start `roadwatch serve`, or give the --data that it uses.")
            return
        free_mb = shutil.disk_usage(data).free / 1e6
        remedy = "Free some space, or lower store.retention_days." if free_mb < LEAST_FREE_MB else None
        yield Finding("data", f"{data} has {free_mb:,.0f} MB free", remedy)
        for file in filter(Path.exists, (data / JOURNAL_FILE, data / CONSOLE_FILE)):
            try:
                with closing(sqlite3.connect(file, timeout=30)) as database:
                    (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
            except sqlite3.Error as error:
                verdict = str(error)
            if verdict != "ok":
                yield Finding("data", f"{file} cannot be read: {verdict}", "Check its owner, or restore a backup.")

    def _series(self) -> Iterator[Finding]:
        store, data = self._settings.store, self._settings.data
        if not store.influx and not (data / EMBEDDED_FILE).exists():
            yield Finding("series", "there is no store", "Start `roadwatch serve`, or give the --influx that it uses.")
            return
        try:
            with closing(open_series(store, data)) as series:
                newest = {group: series.newest(group) for group in series.groups()}
        except RoadwatchError as error:
            yield Finding("series", str(error), "Start the database, or correct the settings under [store].")
            return
        yield Finding("series", f"{store.influx or 'the embedded store'} answers")
        for group, last in newest.items():
            if last is not None:
                yield Finding("series", f"group {group} last reported at {datetime.fromtimestamp(last, UTC):%F %R} UTC")
                self._lead_s[f"the newest reading of {group}"] = last - time.time() - MAX_AHEAD_S

    def _clock(self) -> Iterator[Finding]:
        """Only clocks that are ahead of ours count: an event batch that seems old may just have been queued."""
        ahead = [other for other, lead in self._lead_s.items() if lead > CLOCKS_APART_S]
        if ahead:
            yield Finding("clock", f"it is behind {', '.join(ahead)}", _SET_CLOCK)
        else:
            yield Finding("clock", f"it says {datetime.now(UTC):%F %T} UTC, and no worker or reading is ahead of it")

    def _models(self) -> Iterator[Finding]:
        yield Finding("models", f"the starter, {load_bundle(STARTER_FOLDER).id}, is sound")
        store = Bundles(self._settings.models_folder)
        for kind, group in store.pointers():
            try:
                if store.history(kind, group) and (bundle := store.live(kind, group)):
                    yield Finding("models", f"{kind} {bundle.id} is live for {group or 'all groups'}")
            except RoadwatchError as error:
                flag = f" --group {group}" if group else ""
                yield Finding("models", str(error), f"Train again, or run `roadwatch models rollback {kind}{flag}`.")


def _faults_of(batch: EventBatch) -> Iterator[Finding]:
    for kind, message in batch.faults.items():
        yield Finding("worker", f"{batch.worker} has a {kind}: {message}", "Mend that; the alert then ends by itself.")
    if not batch.counters.get("series_store_up", 1) and "store_fault" not in batch.faults:
        yield Finding("worker", f"{batch.worker} cannot write its series", "Its log gives the store's answer.")


def _certificate(name: str, pem: bytes) -> Finding:
    try:
        start, end = validity(pem)
    except ValueError:
        return Finding("certificates", f"{name} is not a certificate", "Give a certificate in PEM form.")
    now = datetime.now(UTC)
    if now < start:
        return Finding("certificates", f"{name} is valid only from {start:%F}: this clock is behind", _SET_CLOCK)
    remedy = _RENEW if (end - now).days < RENEW_WITHIN_DAYS else None
    return Finding("certificates", f"{name} {'expires' if now < end else 'expired'} on {end:%F}", remedy)
