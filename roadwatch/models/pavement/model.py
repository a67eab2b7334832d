"""The models in a pavement bundle. The starter bundle is used until a network has one of its own."""

import gzip
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from roadwatch.models.bundle import Bundle
from roadwatch.models.pavement.estimator import SurfaceEstimator
from roadwatch.models.pavement.forecaster import Forecaster
from roadwatch.models.pavement.water import WaterModel

STARTER_FOLDER = Path(__file__).with_name("starter")


@dataclass(frozen=True)
class PavementModel:
    forecaster: Forecaster
    estimator: SurfaceEstimator | None
    water: WaterModel | None  # None if there were no state sensors to learn from; the starter's then serves

    def to_files(self) -> dict[str, bytes]:
        parts = (part.to_files() for part in (self.forecaster, self.estimator, self.water) if part)
        files = {name: content for part in parts for name, content in part.items()}
        return {f"{name}.gz": gzip.compress(content, 6, mtime=0) for name, content in files.items()}

    @classmethod
    def of(cls, bundle: Bundle) -> "PavementModel":
        files = {name[:-3]: gzip.decompress(content) for name, content in bundle.files.items() if name.endswith(".gz")}
        return cls(Forecaster.from_files(files), SurfaceEstimator.from_files(files), WaterModel.from_files(files))


class Models(NamedTuple):
    """Those in use."""

    forecaster: Forecaster
    estimator: SurfaceEstimator
    water: WaterModel
    is_starter: bool

    @classmethod
    def of(cls, own: PavementModel | None, starter: PavementModel) -> "Models":
        model = own or starter
        water = model.water or starter.water
        assert water, "the starter has one"
        return cls(model.forecaster, model.estimator or SurfaceEstimator(), water, own is None)
