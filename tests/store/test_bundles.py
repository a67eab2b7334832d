import pytest

from roadwatch.models.bundle import Bundle
from roadwatch.store.bundles import Bundles
from roadwatch.store.database import DamagedFileError
from roadwatch.telemetry.events import Score, moment


def bundle(number):
    return Bundle(
        "pavement", moment(0), moment(1e9), [Score("MAE", 1, 2, "no change", 3)], {"model.json": b"%d" % number}
    )


def test_a_groups_own_bundle_wins_until_it_is_rolled_back(tmp_path, roadwatch):
    store = Bundles(tmp_path)
    store.promote(bundle(1))
    store.promote(bundle(2), "north")
    assert (store.live("pavement", "north"), store.live("pavement", "south")) == (bundle(2), bundle(1))
    assert f"{bundle(2).id}  live" in roadwatch("models", "list", "--models", tmp_path).stdout
    roadwatch("models", "rollback", "pavement", "--group", "north", "--models", tmp_path)
    assert store.live("pavement", "north") == bundle(1)
    assert "starter" in roadwatch("models", "rollback", "pavement", "--models", tmp_path).stdout
    roadwatch("models", "rollback", "pavement", "--models", tmp_path, status=2)


def test_only_the_last_ten_are_kept(tmp_path):
    for number in range(13):
        Bundles(tmp_path).promote(bundle(number))
    assert sum(path.is_dir() for path in (tmp_path / "pavement").iterdir()) == 10


def test_a_changed_file_is_refused(tmp_path):
    (Bundles(tmp_path).promote(bundle(1)) / "model.json").write_bytes(b"7")
    with pytest.raises(DamagedFileError, match=r"model\.json"):
        Bundles(tmp_path).live("pavement", None)
