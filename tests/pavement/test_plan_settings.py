import pytest
from pydantic import ValidationError

from roadwatch.models.settings import GroupSettings

PLAN = {
    "decide_at": "15:00",
    "routes": {"north": {"length_km": 40}},
    "table": [{"hazard": "frost", "down_to_c": -3, "rate": 12, "material": "brine"}],
}


def test_a_plans_settings_come_back_from_the_journals_form_unchanged():
    settings = GroupSettings.model_validate({"routes": {"north": ["a1"]}, "plan": PLAN})
    assert GroupSettings.model_validate(settings.model_dump(mode="json")).plan == settings.plan


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ({"routes": {"nrth": {"length_km": 40}}}, "names 'nrth'"),
        ({"routes": {"north": {"length_km": "nan"}}}, "length_km"),
        ({"watch_chance": 0.9}, "must not be above"),
        ({"decide_at": "14:30"}, "whole hour"),
        ({"table": []}, "at least 1"),
        ({"table": [{"hazard": "frost", "rate": 0}]}, "greater than 0"),
    ],
)
def test_a_mistake_in_a_plans_settings_is_named(plan, cause):
    with pytest.raises(ValidationError, match=cause):
        GroupSettings.model_validate({"routes": {"north": ["a1"]}, "plan": plan})
