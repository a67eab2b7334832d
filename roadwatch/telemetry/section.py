"""The base of every settings class."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table in `roadwatch.toml`. A misspelt key is an error, and no error repeats a value, which may be secret."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)
