import os

from roadwatch.broker import certificates
from roadwatch.models.bundle import Bundle
from roadwatch.store.bundles import Bundles
from roadwatch.telemetry.events import moment
from tests.ops.installed import Site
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
