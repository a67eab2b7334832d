import os
from contextlib import closing

from roadwatch.broker import certificates
from roadwatch.console.database import Database
from roadwatch.models.bundle import Bundle
from roadwatch.store.bundles import Bundles
from roadwatch.telemetry.events import moment
from tests.ops.installed import Site
from tests.rig import Rig
from tests.servers import free_port


def test_each_fault_is_named_with_its_remedy(tmp_path, monkeypatch):
    with Site(tmp_path) as site:
        monkeypatch.setattr(certificates, "SERVER_DAYS", 10)
        authority = certificates.Identity(*((tmp_path / "secrets" / n).read_bytes() for n in ("tls/ca.crt", "ca.key")))
        for name, content in zip(
            ("crt", "key"), certificates.new_server_identity(authority, ["127.0.0.1"]), strict=True
        ):
            (tmp_path / f"secrets/mosquitto/server.{name}").write_bytes(content)
        site.start_broker()
        (tmp_path / "roadwatch.toml").chmod(0o644)
        bundles = Bundles(tmp_path / "roadwatch-data/models")
        (
            bundles.promote(Bundle("drivers", moment(0), moment(1), [], {"trees.json": b"{}"}), "g") / "trees.json"
        ).unlink()
        (tmp_path / "roadwatch-data/journal.sqlite").write_bytes(b"not a database" * 100)
        urls = [f"mqtts://127.0.0.1:{site.port}", f"mqtts://localhost:{site.port}", f"mqtt://127.0.0.1:{free_port()}"]
        said = site.run(
            *("doctor", "--influx", f"http://127.0.0.1:{free_port()}", *(f"--broker={url}" for url in urls)),
            env=os.environ
            | {"ROADWATCH_BROKER__DOCTOR_PASSWORD": "a-wrong-password", "ROADWATCH_DEFAULTS__MAP": "gone.toml"},
            status=1,
        )
    for remedy in (
        "chmod 600 roadwatch.toml",
        "gone.toml: there is no such file",
        "Run `roadwatch renew-certificate`",
        "Check the user names and passwords",
        "Use a name that is in the certificate",
        "Start it, or correct broker.urls",
        "Start the database",
        "journal.sqlite cannot be read",
        "roadwatch models rollback drivers --group g",
    ):
        assert remedy in said
    assert "a-wrong-password" not in said


def test_a_certificate_from_the_future_blames_the_clock(tmp_path, monkeypatch, roadwatch):
    monkeypatch.setattr(certificates, "_SLOW_CLOCKS", -certificates._SLOW_CLOCKS)
    (tmp_path / "ca.crt").write_bytes(certificates.new_authority().certificate)
    (tmp_path / "roadwatch.toml").write_text(f'[broker]\nca_file = "ca.crt"\nembedded_port = {free_port()}\n')
    assert "this clock is behind" in roadwatch("doctor", status=1).stdout


def test_a_misspelt_filter_and_a_failing_recipient_are_named(tmp_path, roadwatch):
    recipients = {
        "kind": 'groups = ["roads"]\nkinds = ["iceing"]',
        "group": 'groups = ["raods"]',
        "failing": 'groups = ["*"]',
        "sound": 'groups = ["roads", "planned"]\nkinds = ["icing", "door_open"]',
    }
    (tmp_path / "roadwatch.toml").write_text(
        f'broker.embedded_port = {free_port()}\nconsole.device_kinds = ["door_open"]\n[groups.planned]\n'
        + "".join(f'[console.notify.{name}]\napprise = "json://127.0.0.1"\n{own}\n' for name, own in recipients.items())
    )
    with closing(Database(tmp_path / "roadwatch-data").sql) as sql:
        sql.execute("INSERT INTO groups (name, clock, live, importing, heard) VALUES ('roads', 0, 1, 0, 0)")
        sql.execute("INSERT INTO last_attempts VALUES ('failing', '550 No such user')")
    said = [line for line in roadwatch("doctor", status=1).stdout.splitlines() if " recipients " in line]
    assert [line.split()[0] for line in said] == ["FIX", "FIX", "FIX", "ok"]
    assert all(sign in line for sign, line in zip(("'iceing'", "'raods'", "550", "sound"), said, strict=True))


def test_a_worker_whose_events_no_console_takes_is_not_well(tmp_path, mosquitto, roadwatch):
    with Rig(tmp_path, mosquitto) as rig:
        rig.worker()
        said = roadwatch("doctor", "--broker", rig.url, *rig.store_flags, status=1).stdout
    assert "no console takes its events" in said
