"""All settings, from `roadwatch.toml`, then `ROADWATCH_*` variables, then flags; the later wins."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from roadwatch.broker.settings import BrokerSettings
from roadwatch.console.settings import ConsoleSettings
from roadwatch.edge.settings import AgentSettings
from roadwatch.models.settings import GroupSettings, WrittenGroupSettings
from roadwatch.store.settings import StoreSettings
from roadwatch.stream.settings import WorkerSettings
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.section import Section

DEFAULT_FILE = Path("roadwatch.toml")


class Settings(Section):
    data: Path = Path("roadwatch-data")
    models: Path | None = None
    broker: BrokerSettings = Field(default_factory=BrokerSettings)
    store: StoreSettings = Field(default_factory=StoreSettings)
    worker: WorkerSettings = Field(default_factory=WorkerSettings)
    agent: AgentSettings = Field(default_factory=AgentSettings)
    console: ConsoleSettings = Field(default_factory=ConsoleSettings)
    defaults: WrittenGroupSettings = Field(default_factory=GroupSettings)
    groups: dict[str, WrittenGroupSettings] = {}

    @model_validator(mode="before")
    @classmethod
    def _groups_inherit_defaults(cls, values: Any) -> Any:
        groups, defaults = values.get("groups"), values.get("defaults")
        if not (isinstance(groups, dict) and isinstance(defaults, dict)):
            return values
        return {**values, **merged({"groups": dict.fromkeys(groups, defaults)}, {"groups": groups})}

    @property
    def models_folder(self) -> Path:
        return self.models or self.data / "models"

    def group(self, name: str) -> GroupSettings:
        return self.groups.get(name, self.defaults)


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix="ROADWATCH_", env_nested_delimiter="__")


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key. None, which is a flag not given, changes nothing."""
    result = dict(under)
    for key, value in over.items():
        if isinstance(value, Mapping):
            result[key] = merged(below if isinstance(below := result.get(key), Mapping) else {}, value)
        elif value is not None:
            result[key] = value
    return result


def settings_from(values: Mapping[str, Any], origin: str = "settings") -> Settings:
    try:
        return Settings.model_validate(dict(values))
    except ValidationError as error:
        faults = (
            f"{_key_of(fault['loc'], values)}: {fault['msg'].removeprefix('Value error, ')}" for fault in error.errors()
        )
        raise InputError(f"{origin}: {'; '.join(faults)}") from None


def _key_of(path: tuple[int | str, ...], values: Mapping[str, Any]) -> str:
    """A group's value can be wrong only in that group, and yet be written in `[defaults]`."""
    key = ".".join(map(str, path))
    is_inherited = path[:1] == ("groups",) and not _has(values, path) and _has(values, ("defaults", *path[2:]))
    return f"{key} (from defaults)" if is_inherited else key


def _has(table: Any, path: tuple[int | str, ...]) -> bool:
    return not (path and isinstance(table, Mapping)) or (path[0] in table and _has(table[path[0]], path[1:]))


def read_settings_file(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{file}: {error}") from None


def load_settings(file: Path | None = None, **flags: Any) -> Settings:
    """Flags nest as the file does: `load_settings(broker={"urls": urls})`."""
    file = file or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    try:
        environment = EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise InputError(f"ROADWATCH_* variables: {error}") from None
    values = merged(merged(read_settings_file(file) if file else {}, environment), flags)
    return settings_from(values, str(file or "settings"))
