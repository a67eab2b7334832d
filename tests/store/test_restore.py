"""What was removed stays removed, from restored folders and from what killed commands leave behind."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from roadwatch.app.erase import erase_driver
from roadwatch.app.restore import restore
from roadwatch.broker.events import event_batches
from roadwatch.console.accounts import Account, Accounts
from roadwatch.console.database import Database
from roadwatch.settings import Settings
from roadwatch.store.backups import back_up
from roadwatch.store.files import write_durably
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import open_series
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.series_writer import series_item
from roadwatch.telemetry.events import Quarantined, moment
from roadwatch.telemetry.readings import Readings

NAME = "Ann O'Neil"


@pytest.fixture
def data(tmp_path):
    Journal(tmp_path / "data/journal.sqlite").close()
    return tmp_path / "data"


def backup_of(data):
    return back_up(data, data / "models", None, data.parent / "backups")


def restored(backup, none_erased_since=False):
    restore(Settings(data=(folder := backup.parent / "restored")), backup, none_erased_since)
    return Accounts(Database(folder))


def test_a_restore_has_the_present_users_and_tokens_and_no_sessions(data):
    accounts = Accounts(Database(data))
    kept, removed, replaced = (accounts.add_token(name, "operator", ["*"]) for name in ("kept", "removed", "replaced"))
    accounts.add(Account("left", "user", "operator", ["*"]))
    accounts.add(Account("stays", "user", "operator", ["*"]), "the old password")
    session, link = accounts.issue("stays", "session"), accounts.issue("stays", "link")
    backup = backup_of(data)
    accounts.remove("replaced", "token")
    replacement = accounts.add_token("replaced", "viewer", ["g"])
    accounts.remove("left", "user")
    accounts.change("stays", "viewer", ["g"])
    accounts.set_password("stays", "the new password")
    accounts.remove("removed", "token")
    shutil.rmtree(data)

    accounts = restored(backup)
    works = [bool(accounts.holder(token, "token")) for token in (kept, replacement, removed, replaced)]
    assert works == [True, True, False, False]
    assert accounts.all("user") == [Account("stays", "user", "viewer", ["g"])]
    assert [accounts.verify_password("stays", f"the {which} password") for which in ("old", "new")] == [False, True]
    assert accounts.holder(session, "session") is accounts.holder(link, "link") is None
    assert [file.stat().st_mode & 0o077 for file in backup.parent.glob("*.json")] == [0]


def test_a_disk_that_was_away_for_a_removal_learns_of_it_at_the_next_backup(data, caplog):
    accounts = Accounts(Database(data))
    token, backup = accounts.add_token("script", "operator", ["*"]), backup_of(data)
    away = backup.parent.rename(data.parent / "unplugged")
    accounts.remove("script", "token")
    assert "could not be told" in caplog.text
    away.rename(backup.parent)
    backup_of(data)
    assert restored(backup).holder(token, "token") is None


def test_a_backup_away_from_its_list_brings_back_no_secret_that_works(data, tmp_path):
    accounts = Accounts(Database(data))
    token = accounts.add_token("script", "operator", ["*"])
    accounts.add(Account("duty", "user", "operator", ["*"]), "the old password")
    accounts = restored(Path(shutil.copy(backup_of(data), tmp_path)), none_erased_since=True)
    assert (accounts.holder(token, "token"), accounts.verify_password("duty", "the old password")) == (None, False)


def holders(folder, text):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_erasure_covers_what_a_killed_backup_or_restore_left_but_not_another_machines_work(data):
    backups, key = backup_of(data).parent, Privacy(data).key("", "")
    others = backups / ".backup-d0123456789abcdef0123-abcdefgh"
    for folder in (backups / f".backup-{key}-abcdefgh", backups / ".backup-abcdefgh", data / ".restore-ab", others):
        write_durably(folder / "journal.sqlite", NAME.encode())
    erase_driver(Settings(data=data), "vans", NAME)
    assert holders(data.parent, NAME) == [others / "journal.sqlite"]


def test_erasure_covers_a_mistyped_groups_quarantine(data):
    reason = f"the time {NAME!r} cannot be read"
    with closing(Database(data).sql) as sql, closing(Journal(data / "journal.sqlite")) as journal:
        for device, why, sample in (("a", reason, ""), ("b", "no time", NAME)):
            sql.execute(
                "INSERT INTO quarantine (grp, device, reason, time, stored, count, sample) "
                "VALUES ('vnas', ?, ?, 0, 0, 1, ?)",
                (device, why, sample),
            )
            event = Quarantined(group="vnas", device=device, time=moment(0), reason=why, sample=sample)
            journal.commit(Changes(queued=[("console", body) for body in event_batches("w", {}, [event], True)]))
    erase_driver(Settings(data=data), "vans", NAME)
    assert holders(data, NAME) == []
    assert Database(data).sql.execute("SELECT device FROM quarantine").fetchall() == [("b",)]


def test_erasure_covers_readings_dated_ahead(data):
    settings, ahead = Settings(data=data), Readings.of([4e9, 4e9], ["a", "b"], driver=[NAME, "Bo"])
    with closing(open_series(settings.store, data)) as series, closing(Journal(data / "journal.sqlite")) as journal:
        series.write("vans", Privacy(data).masked_readings("vans", ahead))
        journal.commit(Changes(queued=[("series", series_item("vans", Outputs(readings=[ahead])))]))
    erase_driver(settings, "vans", NAME)
    assert holders(data, NAME) == []
    with closing(open_series(settings.store, data)) as series:
        assert [row["device"] for chunk in series.readings("vans") for row in chunk.rows()] == ["b"]


def test_a_file_is_synced_before_its_rename_and_its_folders_after(tmp_path, monkeypatch):
    file, synced = tmp_path / "new" / "file", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, file.exists())))
    write_durably(file, b"x")
    assert synced == [(path.stat().st_ino, is_last) for path, is_last in ((tmp_path, 0), (file, 0), (file.parent, 1))]
