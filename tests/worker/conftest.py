from types import SimpleNamespace

import pytest

from roadwatch.stream import group, worker
from tests.worker.bench import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench = Bench(tmp_path)
    monkeypatch.chdir(tmp_path)
    for module in (worker, group):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(time=lambda: bench.now + bench.clock_error, monotonic=lambda: bench.now)
        )
    return bench.start()
