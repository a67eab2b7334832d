import numpy as np
import pytest
import xgboost

from roadwatch.models.pavement.forest import Forest


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:pseudohubererror", "reg:gamma"])
def test_the_trees_give_what_xgboost_does_with_missing_values_and_after_saving(objective):
    random = np.random.default_rng(0)
    rows = random.normal(size=(600, 5)).round(1)
    targets = np.exp(rows[:, 0] * rows[:, 1] / 4)
    rows[random.random(rows.shape) < 0.2] = np.nan
    booster = xgboost.train({"objective": objective, "max_depth": 5}, xgboost.DMatrix(rows, targets), 15)
    forest = Forest.from_bytes(Forest(booster).to_bytes())
    np.testing.assert_allclose(forest.predict(rows), booster.inplace_predict(rows), rtol=1e-4, atol=1e-5)
    with pytest.raises(ValueError, match="other features"):
        forest.predict(rows[:, :4])
