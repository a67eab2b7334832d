import numpy as np
import pandas as pd
import pytest

from roadwatch.telemetry.errors import InputError
from roadwatch.trainer.studies.dates import with_plain_dates

MOMENTS = pd.Series(pd.date_range("2021-01-01", periods=1200, freq="827min"))
SERIALS = (MOMENTS - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)


def plain(values, name="date"):
    return with_plain_dates(pd.DataFrame({name: values}, dtype="str"), [])


@pytest.mark.parametrize("date", ["%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%B %d, %Y"])
@pytest.mark.parametrize("clock", ["", " %H:%M", " %I:%M:%S %p", "T%H:%M:%S.%f+01:00"])
def test_every_spelling_gives_the_same_columns(date, clock):
    expected = {"date": MOMENTS.dt.strftime("%Y-%m-%d")}
    if clock:
        expected["date (time)"] = MOMENTS.dt.strftime("%H:%M")
    pd.testing.assert_frame_equal(plain(MOMENTS.dt.strftime(date + clock)), pd.DataFrame(expected))


def test_a_study_is_the_same_from_iso_local_mixed_and_spreadsheet_dates(prepared, crashes):
    local = MOMENTS.dt.strftime("%d/%m/%Y %H:%M")
    iso, _ = prepared(crashes.assign(date=MOMENTS))
    assert list(iso.factors["date"].cat.categories[:2]) == ["in January", "in February"]
    assert iso.factors["date (time)"].nunique() == 4
    for dates in (local, SERIALS, local.where(local.index < 600, MOMENTS.astype(str))):
        pd.testing.assert_frame_equal(prepared(crashes.assign(date=dates))[0].factors, iso.factors)


def test_twelve_hour_times_and_words_beside_them():
    times = plain(["12:05 AM", "12:05 PM", *(f"{hour}:30 pm" for hour in range(1, 10)), "unknown", None])["date"]
    assert times[:3].tolist() == ["00:05", "12:05", "13:30"]
    assert times.fillna("blank").tolist()[-2:] == ["unknown", "blank"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("date", ["01/02/2024", "03/04/2024"]),
        ("traffic", ["44201", "45100"]),
        ("case", ["20210001", "20210102", "20219913"]),
        ("age", ["5 to 9", "10 to 14"]),
        ("wards", ["1, 2, 13", "4", "5"]),
    ],
)
def test_what_is_in_doubt_or_is_no_date_is_untouched(name, values):
    assert plain(values, name).to_dict("list") == {name: values}


def test_rows_are_chosen_by_date(prepared, crashes):
    table = crashes.assign(day=MOMENTS.dt.strftime("%m/%d/%Y"))
    records, _ = prepared(table, where=["day>=2021-03-01", "day<=2022-01-31"])
    assert len(records) == np.sum((MOMENTS >= "2021-03-01") & (MOMENTS < "2022-02-01"))
    with pytest.raises(InputError, match="no clear dates"):
        prepared(table, where=["age>=2021-03-01"])
