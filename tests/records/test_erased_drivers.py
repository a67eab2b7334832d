"""An erased driver's driving goes to nobody else, and neither their name nor their key comes back. It is simulated."""

import shutil
import time

import numpy as np
import pytest

from roadwatch.app.restore import restore
from roadwatch.store.backups import back_up
from roadwatch.store.privacy import Privacy
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Alert, Trip
from tests.records.office import DAY, HOUR, MONDAY, drive, on_both_stores, together

NAME = "Zofia Nowak"
DAYS = together(*(drive(MONDAY + day * DAY, 600) for day in range(3)))
LATER = drive(MONDAY + 9 * DAY, 5, "bus")  # its time ends any trip that the worker still has
BOB, ZOFIA, CY = ("bob", 0), (NAME, DAY), ("cy", 2 * DAY)


def logged_in(readings, row):
    """Only one row names her, as with a key that is held to a reader."""
    return readings.with_columns({"driver": np.where(np.arange(len(readings)) == row, NAME, None)})


def assert_gone(site):
    assert site.holders(NAME) == set()
    assert Privacy(site.data).key("g", NAME) not in repr([site.records(), site.published])


@on_both_stores
@pytest.mark.parametrize(
    "left", [[BOB, CY], [BOB, ZOFIA, CY], [("bob", 0, 2 * DAY), CY]], ids=["removed", "left in", "covered"]
)
def test_an_erased_shift_goes_to_nobody(office, left):
    site = office(BOB, ZOFIA, CY).load(DAYS)
    site.erase(NAME)
    erased = site.records()
    assert (site.drivers(Trip), len(erased["readings"])) == (["bob", "cy"], 1200)
    assert site.roster(*left).load(DAYS).serve(DAYS[600:1200]).records() == erased
    assert site.imported.readings == 1200
    assert_gone(site)


def test_an_erased_open_ended_shift_covers_what_was_never_stored_and_ends_at_the_next(office):
    site = office(BOB, ZOFIA).load(DAYS[:600])
    site.erase(NAME)
    assert site.roster(BOB, CY).load(DAYS).drivers(Trip) == ["bob", "cy"]


@on_both_stores
def test_rows_that_only_continued_an_erased_driver_go_to_nobody(office):
    site = office(BOB).load(logged_in(DAYS[:1200], 600))
    site.erase(NAME)
    site.load(DAYS[700:1200], logged_in(DAYS, 1200)).serve(DAYS[600:1200], LATER)
    assert (site.drivers(Trip), set(site.drivers(Alert)), len(site.records()["readings"])) == (["bob"], {"bob"}, 605)
    assert_gone(site)


@pytest.mark.parametrize("by", ["readings", "roster"])
def test_a_driver_erased_in_mid_trip_does_not_return_and_the_rest_is_nobodys(office, monkeypatch, by):
    site, trip = office(("bob", -DAY), *[(NAME, 0)] * (by == "roster")), drive(MONDAY)
    site.serve(logged_in(trip, 0)[:450] if by == "readings" else trip[:450])  # she is speeding
    site.published.clear()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: MONDAY + 449.5)
        site.erase(NAME)
    site.roster(("bob", -DAY)).serve(trip[450:], LATER)
    for _ in ("as heard", "imported"):
        assert [(trip.driver, trip.start.timestamp()) for trip in site.shown(Trip)] == [(None, MONDAY + 450)]
        assert set(site.drivers(Alert)) == {None}
        assert_gone(site)
        site.load(trip)


def test_a_name_that_is_left_in_a_roster_returns_to_no_group_but_a_newcomer_may_have_it(office):
    ahead = time.time() - MONDAY + DAY
    site = office(BOB, ZOFIA, (NAME, ahead))
    site.config.write_text(site.config.read_text().replace("groups.g", "defaults"))
    site.load(DAYS).serve(site.message(LATER, "other")).erase(NAME)
    assert site.serve(LATER, site.message(LATER, "new")).holders(NAME) == set()
    assert site.roster(BOB, (NAME, ahead + HOUR)).serve().holders(NAME)


def test_an_erased_shift_goes_to_nobody_after_a_restore(office):
    site = office(BOB).load(DAYS[:600])
    backup = back_up(site.data, site.data / "models", None, site.folder / "backups")
    site.roster(BOB, ZOFIA, CY).load(DAYS).erase(NAME)
    site.close()
    shutil.rmtree(site.data)
    restore(site.settings, backup, none_erased_since=False)
    assert site.open().roster(BOB, CY).load(DAYS).drivers(Trip) == ["bob", "cy"]
    assert_gone(site)


def test_a_shift_that_only_the_file_had_is_taken_from_the_colleague(office):
    site = office(BOB, CY).load(DAYS).roster(BOB, ZOFIA, CY)
    site.erase(NAME)
    assert (site.roster(BOB, CY).serve().drivers(Trip), len(site.records()["readings"])) == (["bob", "cy"], 1200)


@pytest.mark.parametrize("typed", ["Zofia Novak", "zofia nowak", "Zofia"])
def test_a_misspelt_name_erases_nothing_and_the_near_one_is_offered(office, typed):
    site = office().load(logged_in(DAYS, 0))
    with pytest.raises(InputError, match=f"nothing was erased. Did you mean '{NAME}'"):
        site.erase(typed)
    assert Privacy(site.data).erasures == []


def test_the_command_fails_for_an_unknown_name_and_finishes_an_erasure_that_was_cut_short(
    office, monkeypatch, roadwatch
):
    site = office().load(logged_in(DAYS, 0))
    erase = ["erase-driver", "--yes", "--config", site.config, "--group"]
    failed = roadwatch(*erase, "vnas", NAME, status=2)
    assert "has no driver" in failed.stderr and "Erased" not in failed.stdout
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("roadwatch.app.erase.erase_series", lambda *_, **__: 1 / 0)
        site.erase(NAME)
    assert "Erased" in roadwatch(*erase, "g", NAME).stdout
    assert_gone(site)


@pytest.mark.parametrize("erased_at", [400, DAY], ids=["during the drive", "after it"])
@pytest.mark.parametrize("first_row", [0, 300], ids=["the whole drive", "only the rest"])
def test_the_unstored_rest_of_an_erased_drive_goes_to_no_colleague(office, monkeypatch, erased_at, first_row):
    trip = logged_in(drive(MONDAY, 1800), 0)
    site = office(("bob", -DAY)).load(trip[:300])
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: MONDAY + erased_at)
        site.erase(NAME)
    for _ in range(2):
        site.load(together(trip[first_row:], drive(MONDAY + 2 * DAY, 600)))
        assert site.drivers(Trip) == [None] * (erased_at == 400) + ["bob"]
        assert site.drivers(Alert).count("bob") == 4
    assert_gone(site)
