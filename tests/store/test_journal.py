import sqlite3

import pytest

from roadwatch.store.database import DamagedFileError, connect
from roadwatch.store.journal import Changes, Journal
from roadwatch.telemetry.errors import RoadwatchError


def test_a_queue_keeps_its_items_across_a_restart_until_they_are_done(tmp_path):
    journal = Journal(tmp_path / "j")
    journal.commit(Changes(queued=[("series", b"a"), ("console", b"x"), ("series", b"bb")]))
    journal.mark_done("series", 1)
    journal.commit(Changes())
    reopened = Journal(tmp_path / "j")
    assert reopened.waiting("series", limit=9) == [(2, b"bb")]
    assert reopened.queued_bytes == journal.queued_bytes == {"series": 2, "console": 1, "mqtt": 0}


def test_a_snapshot_replaces_only_its_own_groups_inputs(tmp_path):
    journal = Journal(tmp_path / "j")
    journal.commit(Changes(inputs=[("g", b"1"), ("h", b"2")]))
    journal.commit(Changes(inputs=[("g", b"3")], snapshots={"g": b"state"}))
    assert (journal.snapshot("g"), list(journal.inputs("g")), list(journal.inputs("h"))) == (b"state", [], [b"2"])


def test_a_flipped_byte_is_noticed(tmp_path):
    journal = Journal(tmp_path / "j")
    journal.commit(Changes(inputs=[("g", b"a reading")]))
    journal.close()
    (tmp_path / "j").write_bytes((tmp_path / "j").read_bytes().replace(b"a reading", b"a rending"))
    with pytest.raises(DamagedFileError, match="checksum"):
        list(Journal(tmp_path / "j").inputs("g"))


def test_a_connection_that_lost_the_race_to_migrate_repeats_no_step(tmp_path):
    steps = ["CREATE TABLE t (x)", "DELETE FROM t", "ALTER TABLE t ADD COLUMN y DEFAULT 1"]

    class Overtaken(list):
        def __getitem__(self, remaining):  # asked for once the version has been read
            connect(tmp_path / "db", steps).close()
            return steps[remaining]

    late = connect(tmp_path / "db", Overtaken(steps))
    assert late.execute("PRAGMA user_version").fetchall() == [(3,)]


def test_an_older_file_is_migrated_and_a_newer_one_refused(tmp_path):
    steps = ["CREATE TABLE t (a); INSERT INTO t VALUES (1)", "ALTER TABLE t ADD b DEFAULT 2"]
    connect(tmp_path / "db", steps[:1]).close()
    assert connect(tmp_path / "db", steps).execute("SELECT * FROM t").fetchall() == [(1, 2)]
    with pytest.raises(RoadwatchError, match="newer roadwatch"):
        connect(tmp_path / "db", steps[:1])


def test_a_failed_migration_leaves_the_file_as_it_was(tmp_path):
    with pytest.raises(RoadwatchError):
        connect(tmp_path / "db", ["CREATE TABLE t (a)", "DROP TABLE t; SELECT nonsense"])
    assert sqlite3.connect(tmp_path / "db").execute("SELECT * FROM t").fetchall() == []


@pytest.mark.parametrize("is_replaced", [False, True])
def test_nothing_is_committed_to_a_journal_that_has_been_moved_away(tmp_path, is_replaced):
    journal = Journal(tmp_path / "j")
    (tmp_path / "j").rename(tmp_path / "old")
    if is_replaced:
        (tmp_path / "j").touch()
    with pytest.raises(DamagedFileError, match="deleted or replaced"):
        journal.commit(Changes(queued=[("series", b"a")]))
