import numpy as np
import pytest

from roadwatch.models.pavement.network import Network
from roadwatch.telemetry.readings import Readings


@pytest.mark.parametrize("length", [9, 200])
def test_a_grid_stored_with_another_length_keeps_its_latest_steps(length):
    network, step = Network(), 2_000_003
    network.add(Readings.of(step * 900, "a", precipitation=1.0))
    network.step_to(step)
    state, back = network.snapshot(), np.arange(length)
    state.rings["precipitation"] = np.zeros((length, 1), np.float32)
    state.rings["precipitation"][(step - back) % length, 0] = back
    del state.rings["grip"]
    network.restore(state)
    np.testing.assert_equal(network.past("precipitation", 96)[:, 0], [n if n < length else np.nan for n in range(97)])
    assert np.isnan(network.past("grip", 4)).all()
