import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadwatch.telemetry.errors import InputError
from roadwatch.trainer.studies.columns import Column
from roadwatch.trainer.studies.filters import matching_rows
from roadwatch.trainer.studies.splits import folds

BANDS = pd.DataFrame({"age": ["Under 5", "5 to 9", "60-64", "65 to 69", "70+", "Over 95", "66", "unknown", None]})


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("age>=65", [3, 4, 5, 6]),
        ("AGE < 5", [0]),
        ("age=66.0|UNKNOWN", [6, 7]),
        ("age=* to *", [1, 3]),
        ("age=", [8]),
        ("age!=unknown|", [0, 1, 2, 3, 4, 5, 6]),
    ],
)
def test_filters_read_numbers_bands_and_patterns(condition, rows):
    assert np.flatnonzero(matching_rows(BANDS, condition)[0]).tolist() == rows


def test_a_limit_inside_a_band_is_refused():
    with pytest.raises(InputError, match="cuts through the band '60-64'"):
        matching_rows(BANDS, "age>=62")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"target": "injuri"}, "did you mean 'injury'"),
        (lambda t: t, {"target": "age"}, "90 different values"),
        (lambda t: t.assign(injury="Slight"), {}, "'Slight' in every row"),
        (lambda t: t.assign(injury=None), {}, "blank in every row"),
        (lambda t: t.head(20), {}, "two classes of 15 rows"),
        (lambda t: t.head(0), {}, "has no rows"),
        (lambda t: "", {}, "is empty"),
        (lambda t: t, {"ignore": ["*"]}, "no column is left"),
        (lambda t: t, {"ignore": ["colour"]}, "--ignore: there is no column 'colour'"),
        (lambda t: t, {"where": ["light"]}, "write COLUMN=VALUE"),
        (lambda t: t, {"where": ["light=drak"]}, "no row has 'drak'; the values are 'dark', 'day'"),
        (lambda t: t, {"where": ["light>3"]}, "has no numbers"),
        (lambda t: t, {"where": ["age>200"]}, "no rows are left"),
        (lambda t: t, {"merge": ["Fatal"]}, "write NAME="),
        (lambda t: t, {"merge": ["a=Fatal", "b=Fatal|Slight"]}, "already in another class"),
        (lambda t: t.assign(flow="1,250"), {}, "line 2: flow '1,250' has a comma"),
    ],
)
def test_bad_input_is_explained(prepared, crashes, change, options, message):
    with pytest.raises(InputError, match=message):
        prepared(change(crashes), **options)


def test_classes_are_merged_and_blank_or_tiny_ones_reported(prepared, crashes):
    crashes.loc[:99, "injury"] = ["None"] * 40 + ["Serious"] * 50 + ["."] * 7 + ["Died before"] * 3
    records, log = prepared(crashes, merge=["KSI=Fatal|Serious"])
    assert records.classes == ["KSI", "None", "Slight"]
    assert len(records) == 1190
    assert "Rows with no injury are left out: 7." in log.notes
    assert "'Died before' has 3" in log.warnings[0]


def test_columns_that_cannot_be_factors_are_left_out_with_the_reason(prepared, crashes):
    rows = range(len(crashes))
    table = crashes.assign(
        row=rows,
        case=np.random.default_rng(1).integers(10**8, 10**9, len(rows)),
        story=[f"It happened at lamp post {row}" for row in rows],
        city="Leeds",
        date=[f"0{1 + row % 9}/02/2024" for row in rows],
        lit=crashes.light == "day",
    )
    records, log = prepared(table, ignore=["wea*"])
    assert list(records.factors) == ["light", "vehicle", "age", "weekday"]
    reasons = {"row": "identifier", "case": "identifier", "story": "free text", "city": "the same", "lit": "as light"}
    reasons["date"] = "write them as 2024-01-31"
    assert all(reason in log.columns[name][1] for name, reason in reasons.items())
    assert "case" in prepared(table, keep=["case"])[0].factors


def test_numbers_are_binned_with_unknowns_apart():
    ages = pd.Series([*map(str, range(20, 60))] * 5 + ["999"] * 9 + ["Unknown"] * 6 + [None] * 5)
    assert Column(ages).factor(2).value_counts(sort=False).to_dict() == {
        "20 to 39": 100,
        "40 to 59": 100,
        "(blank)": 5,
        "999": 9,
        "Unknown": 6,
    }
    assert "21" in Column(ages, is_code=True).factor(2).cat.categories


def test_clock_times_become_hours_and_dates_months():
    times = pd.Series([f"{minute // 60}:{minute % 60:02}" for minute in range(0, 1440, 10)])
    assert list(Column(times).factor(2).cat.categories) == ["00:00 to 11:59", "12:00 to 23:59"]
    dates = pd.Series(pd.date_range("2020-01-01", "2020-02-28").strftime("%Y-%m-%d"))
    assert set(Column(dates).factor(2)) == {"in January", "in February"}


@given(st.lists(st.integers(-50, 50) | st.just(0), min_size=60, max_size=200), st.integers(2, 8))
def test_every_number_lies_in_the_range_that_it_is_labelled_with(numbers, bins):
    numbers = [*numbers, *range(-20, 20, 2)]
    labels = Column(pd.Series(map(str, numbers))).factor(bins)
    for number, label in zip(numbers, labels, strict=True):
        ends = label.split(" to ")
        assert label == "(rare values)" or float(ends[0]) <= number <= float(ends[-1])


def test_spellings_of_one_value_are_one_category(prepared, crashes):
    crashes["speed"] = crashes.age / 2 + crashes.index % 3
    plain = prepared(crashes)[0].factors
    crashes.loc[::7, "light"] = crashes.light.str.upper().str.replace("D", "Ｄ") + ". "
    pd.testing.assert_frame_equal(prepared(crashes.to_csv(index=False, sep=";", decimal=","))[0].factors, plain)


def test_files_with_the_same_columns_are_stacked(prepared, crashes):
    stacked = prepared(crashes[:500], crashes[500:].rename(columns=str.upper).iloc[:, ::-1])[0]
    pd.testing.assert_frame_equal(stacked.factors, prepared(crashes)[0].factors)


def test_a_join_adds_no_rows_and_guesses_nothing(prepared, crashes):
    people = crashes.assign(crash=crashes.index // 2)
    roads = pd.DataFrame({"crash": [0, *range(595)], "road": ["C"] + ["A", "B"] * 297 + ["A"]})
    records, log = prepared(roads[::-1], people, join=["crash"])
    assert records.factors.road.tolist() == ["(blank)"] * 2 + ["B", "B", "A", "A"] * 297 + ["(blank)"] * 10
    assert records.groups.tolist() == people.crash.tolist()
    assert any("10 rows have no match" in note for note in log.notes)
    with pytest.raises(InputError, match="name their key with --join; they share 'crash'"):
        prepared(people, roads)
    with pytest.raises(InputError, match="several rows for one crash"):
        prepared(people, pd.concat([roads, roads.assign(road="D")]), join=["crash"])


def test_people_in_one_crash_stay_together_without_being_asked(prepared, crashes):
    assert len(set(prepared(crashes)[0].groups)) == len(crashes)
    shared = crashes.assign(ref=[f"c{row}" for row in crashes.index]).loc[crashes.index.repeat(2)]
    train, test = prepared(shared.sample(frac=1, random_state=0))[0].hold_out(5, np.random.default_rng(0))
    assert (len(set(train.groups)), len(set(test.groups)), len(test)) == (960, 240, 480)


def test_too_coarse_a_group_is_explained(prepared, crashes):
    with pytest.raises(InputError, match="too few groups"):
        prepared(crashes, group=["weekday"])[0].hold_out(5, np.random.default_rng(0))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40)), min_size=1), st.integers(2, 10))
def test_folds_hold_each_row_out_once_and_never_split_a_group(rows, count):
    classes, groups = np.array(rows).T
    splits = folds(classes, groups, count, np.random.default_rng(0))
    assert sorted(np.concatenate([held_out for _, held_out in splits])) == list(range(len(rows)))
    assert not any(set(groups[train]) & set(groups[held_out]) for train, held_out in splits)


def test_columns_spelled_alike_are_both_kept(prepared, crashes):
    factors = prepared(crashes.rename(columns={"weather": "LIGHT"}))[0].factors
    assert (set(factors["light"]), set(factors["LIGHT"])) == ({"day", "dark"}, {"dry", "wet"})


def test_a_unit_does_not_turn_numbers_into_text(prepared, crashes):
    plain = prepared(crashes)[0].factors
    for form in ("{} years", "${}"):
        pd.testing.assert_frame_equal(prepared(crashes.assign(age=crashes.age.map(form.format)))[0].factors, plain)


def test_a_crash_id_that_passes_for_a_quantity_still_keeps_its_rows_in_one_fold(prepared, crashes):
    crash = crashes.index // 2
    shared = crashes.loc[crash, ["light", "vehicle", "weekday", "weather"]].reset_index(drop=True)
    table = crashes.assign(**shared, ref=np.random.default_rng(0).permutation(90_000)[crash])
    assert prepared(table)[0].groups.tolist() == crash.tolist()


def test_rows_exported_twice_stay_in_one_fold_with_a_warning(prepared, crashes):
    random = np.random.default_rng(1)
    detailed = crashes.assign(**{f"code{place}": random.integers(10, size=len(crashes)) for place in range(5)})
    records, log = prepared(detailed, detailed[:300])
    assert records.groups[1200:].tolist() == records.groups[:300].tolist()
    assert "300 rows repeat another" in log.warnings[0]
    records, log = prepared(crashes.drop(columns="age"))
    assert (len(set(records.groups)), log.warnings) == (1200, [])


def test_the_target_may_match_ignore_but_is_no_group(prepared, crashes):
    assert "weather" not in prepared(crashes, ignore=["injury,weather"])[0].factors
    assert len(set(prepared(crashes, group=["light,weather"])[0].groups)) == 4
    with pytest.raises(InputError, match="is the target"):
        prepared(crashes, group=["injury"])
