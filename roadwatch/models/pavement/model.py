"""The models in a pavement bundle. The starter bundle is used until a network has one of its own."""

import gzip
from dataclasses import dataclass
from pathlib import Path

from roadwatch.models.bundle import Bundle
from roadwatch.models.pavement.estimator import SurfaceEstimator
from roadwatch.models.pavement.forecaster import Forecaster

STARTER_FOLDER = Path(__file__).with_name("starter")


@dataclass(frozen=True)
class PavementModel:
    forecaster: Forecaster
    estimator: SurfaceEstimator | None

    def to_files(self) -> dict[str, bytes]:
        files = self.forecaster.to_files() | (self.estimator.to_files() if self.estimator else {})
        return {f"{name}.gz": gzip.compress(content, 6, mtime=0) for name, content in files.items()}

    @classmethod
    def of(cls, bundle: Bundle) -> "PavementModel":
        files = {name[:-3]: gzip.decompress(content) for name, content in bundle.files.items() if name.endswith(".gz")}
        return cls(Forecaster.from_files(files), SurfaceEstimator.from_files(files))
