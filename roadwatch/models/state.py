"""The base of all saved state.

A part that remembers anything has a subclass of `State`, `snapshot() -> State` and `restore(state)`. A new field
needs a default, and any other change needs a step in `store/upgrades.py`.
"""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import astuple

# Gives the pseudonym of a driver who has been erased, and any other name unchanged.
Pseudonymise = Callable[[str], str]


class State(Struct):
    def forget_driver(self, pseudonymise: Pseudonymise) -> None:
        """Removes erased drivers' names, in place. A state that holds names extends this.

        What is still open keeps the pseudonym, so that it is recognised as erased when it ends.
        """
        for value in astuple(self):
            for part in value.values() if isinstance(value, dict) else [value]:
                if isinstance(part, State):
                    part.forget_driver(pseudonymise)
