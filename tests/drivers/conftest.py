import pytest

from tests.drivers.habits import drive, fast, hurried, rushed, together, trained


@pytest.fixture(scope="session")
def bundle():
    return trained(
        together(
            drive("van-1", rushed, range(30), driver="Asha <b>"),
            drive("van-2", fast, range(30), seed=1),
            drive("van-3", rushed, range(2), driver="new", seed=2),
            drive("van-4", hurried, range(30), seed=3),
        )
    )
