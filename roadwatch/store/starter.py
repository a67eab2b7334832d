"""The pavement bundle that comes with the package, which is used until a network has one of its own."""

from functools import cache
from typing import NamedTuple

from roadwatch.models.bundle import Bundle
from roadwatch.models.pavement.model import STARTER_FOLDER, PavementModel
from roadwatch.store.bundles import load_bundle


class Starter(NamedTuple):
    bundle: Bundle
    model: PavementModel


@cache
def starter() -> Starter:
    bundle = load_bundle(STARTER_FOLDER)
    return Starter(bundle, PavementModel.of(bundle))
