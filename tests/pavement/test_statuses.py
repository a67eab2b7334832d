"""The figures of a station's status. The readings are simulated."""

import pytest

from roadwatch.telemetry.events import StationStatus
from tests.pavement.roads import of_type, road, watch


@pytest.mark.parametrize(("surface", "state", "is_given"), [(-3, None, False), (-3, "dry", True), (9, None, True)])
def test_no_chance_of_ice_is_given_for_a_frozen_road_that_may_be_wet_unseen(surface, state, is_given):
    status = of_type(watch(road(1, (surface + 0.4, surface), surface_state=state)), StationStatus)[-1]
    assert (status.p_icing is not None) == is_given
