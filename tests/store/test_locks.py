import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from roadwatch.store.locks import exclusive
from roadwatch.telemetry.errors import RoadwatchError

# The child outlives the holder, and is given every descriptor that can be inherited.
HOLDER = """
import pathlib, subprocess, sys
from roadwatch.store.locks import exclusive
with exclusive(pathlib.Path(sys.argv[1]), "x"):
    subprocess.run([sys.executable, "-c", "print(flush=True); input()"], close_fds=False)
"""


def test_a_second_holder_is_refused_until_the_first_leaves(tmp_path):
    lock = tmp_path / "new" / "worker.lock"
    with exclusive(lock, "x"), pytest.raises(RoadwatchError, match=r"A rival is using .*new: stop it"):
        exclusive(lock, "A rival").__enter__()
    with exclusive(lock, "x"):
        pass


def test_a_killed_holder_releases_the_lock_although_its_child_lives(tmp_path):
    lock = tmp_path / "worker.lock"
    command = [sys.executable, "-c", HOLDER, lock]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(RoadwatchError), exclusive(lock, "x"):
            pass
        holder.kill()
        holder.wait()
        with exclusive(lock, "x"):
            holder.stdin.write(b"\n")


def test_a_lock_file_that_is_an_sqlite_database_is_harmless(tmp_path):
    with closing(sqlite3.connect(tmp_path / "worker.lock", isolation_level=None)) as old:
        old.executescript("PRAGMA user_version=1")
    with exclusive(tmp_path / "worker.lock", "x"):
        pass
