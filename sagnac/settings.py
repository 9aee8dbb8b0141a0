"""Validated settings, read from TOML files and `KEY=VALUE` assignments and written back as TOML."""

import tomllib
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from sagnac.errors import SagnacError, suggest

MAX_FILE_BYTES = 1 << 20


class Settings(BaseModel):
    """Immutable settings that refuse unknown keys. A field's description becomes its TOML comment."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise SagnacError(f"{path}: too large for a settings file (the limit is 1 MiB); check the path")
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SagnacError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise SagnacError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SagnacError(f"{path}: not valid TOML: {error}") from None


def parse_assignments(assignments: Iterable[str] | None) -> dict[str, Any]:
    """`["fading.severity=1", "receiver.kind=direct"]` as a mapping."""
    parsed: dict[str, Any] = {}
    for assignment in assignments or ():
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise SagnacError(f"--set {assignment}: write it as KEY=VALUE, such as fading.severity=0.8")
        parsed[key] = parse_value(text)
    return parsed


def parse_value(text: str) -> Any:
    """What is not a TOML value is text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    """`base` with `overrides` laid over it. Overrides are nested mappings or dotted keys."""
    merged = dict(base)
    for key, value in (overrides or {}).items():
        head, dot, rest = key.partition(".")
        if dot:
            value = {rest: value}
        if isinstance(value, Mapping):
            inner = merged.get(head)
            value = merge(inner if isinstance(inner, Mapping) else {}, value)
        merged[head] = value
    return merged


def resolve(model: type[S], base: Mapping[str, Any], overrides: Mapping[str, Any] | None, source: str) -> S:
    """Validate `base` under `overrides`. Messages start with `source`, the file or preset they came from."""
    try:
        return model.model_validate(merge(base, overrides))
    except ValidationError as error:
        causes = dict.fromkeys(_explain(model, fault) for fault in error.errors())
        raise SagnacError(f"{source}: {'; '.join(causes)}") from None


def refuse_unknown_keys(model: type[Settings], given: Mapping[str, Any] | None, source: str) -> None:
    """For settings whose values can be judged only later, beside others."""
    try:
        model.model_validate(merge({}, given))
    except ValidationError as error:
        if causes := [_explain(model, fault) for fault in error.errors() if fault["type"] == "extra_forbidden"]:
            raise SagnacError(f"{source}: {'; '.join(causes)}") from None


def _explain(model: type[Settings], fault: Mapping[str, Any]) -> str:
    place = [str(part) for part in fault["loc"]]
    key = ".".join(place)
    fields = _fields_at(model, place[:-1])
    if fault["type"] == "extra_forbidden":
        return f"{key} is not a setting; {suggest(place[-1], fields)}"
    if fault["type"] == "missing":
        return f"{key} is missing; add it"
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
        return f"{key}: {cause}" if key and key not in cause else cause
    rule = fault["msg"].replace("Input should", "it must")
    if fault["type"].startswith(("greater_than", "less_than")) and place[-1] in fields:
        limits = {
            name: getattr(limit, name, None)
            for limit in fields[place[-1]].metadata
            for name in ("ge", "le")
            if hasattr(limit, name)
        }
        if len(limits) == 2:
            rule = f"it must be between {limits['ge']:g} and {limits['le']:g}"
    return f"{key} is {fault['input']!r}; {rule}"


def _fields_at(kind: Any, place: list[str]) -> dict[str, FieldInfo]:
    """The fields of the table at `place` within the type `kind`."""
    if typing.get_origin(kind) is dict:
        return _fields_at(typing.get_args(kind)[1], place[1:])
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        if not place:
            return kind.model_fields
        field = kind.model_fields.get(place[0])
        return _fields_at(field.annotation, place[1:]) if field else {}
    return next(filter(None, (_fields_at(option, place) for option in typing.get_args(kind))), {})


def to_toml(settings: Settings) -> str:
    """Editable TOML that `resolve` reads back. An unset key appears as a comment."""
    return tomlkit.dumps(_fill(tomlkit.document(), settings))


def _fill(table: Any, settings: Settings | Mapping[str, Any]) -> Any:
    values = dict(settings)
    fields = type(settings).model_fields if isinstance(settings, Settings) else {}
    tables = {key: value for key, value in values.items() if isinstance(value, Settings | Mapping)}
    for key, value in values.items():
        if key in tables:
            continue
        note = fields[key].description if key in fields else None
        if value is None:
            table.add(tomlkit.comment(f"{key} =" + (f"  # {note}" if note else "")))
            continue
        item = tomlkit.item(settings.model_dump(mode="json")[key] if isinstance(settings, Settings) else value)
        table.add(key, item.comment(note) if note else item)
    for key, value in tables.items():
        table.add(key, _fill(tomlkit.table(), value))
    return table
