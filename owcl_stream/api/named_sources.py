"""The sources that the configuration names, in its `[sources.NAME]` tables."""

import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from owcl_stream.domain.errors import OwclError
from owcl_stream.perception.crops import WHOLE_FRAME, check_region, check_zones, parse_region
from owcl_stream.sources.spec import SourceSpec, check_fps, parse_size
from owcl_stream.sources.tls import Trust

_NAME = re.compile(r"[^\W\d][\w -]{0,63}(?<! )")  # never matches an index, address or path


class SourceTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    address: str | int
    region: str | tuple[float, float, float, float] | None = None
    size: str | None = None
    fps: float | None = None
    reuse: bool | None = None
    certificate: str | None = None
    server_name: str | None = None
    zones: dict[str, str | tuple[float, float, float, float]] = {}


_tables: dict[str, SourceTable] = {}  # a process runs one command, with one configuration


def configure(tables: Mapping[str, Mapping[str, object]]) -> None:
    _tables.clear()
    for name, table in tables.items():
        check_name(name, "write [sources.NAME], and the address below it")
        try:
            _tables[name] = parse(table)
            resolve(name)
        except OwclError as error:
            raise OwclError(f"in [sources.{name}]: {error.cause}", error.hint) from None


def check_name(name: object, hint: str | None = None) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        rule = "starts with a letter, and has up to 64 letters, digits, spaces, _ and -"
        raise OwclError(f"a source's name {rule}", hint)
    return name


def parse(table: Mapping[str, object]) -> SourceTable:
    try:
        return msgspec.convert(table, SourceTable, strict=False)
    except msgspec.ValidationError as error:
        raise OwclError(str(error)) from None


def resolve(source: str) -> SourceSpec:
    """Resolve a `--source`, which is an address or the name of a configured source."""
    table = _tables.get(source)
    return spec_of(source, table) if table else SourceSpec(source)


def spec_of(name: str, table: SourceTable) -> SourceSpec:
    region = WHOLE_FRAME if table.region is None else table.region
    certificate = table.certificate and str(Path(table.certificate).expanduser())
    return SourceSpec(
        str(table.address),
        parse_region(region) if isinstance(region, str) else check_region(region),
        check_fps(table.fps),
        table.reuse is not False,
        name=name,
        size=parse_size(table.size),
        trust=Trust(certificate, table.server_name) if certificate or table.server_name else None,
        zones=check_zones(table.zones.items()),
    )


def has_setting(spec: SourceSpec, setting: str) -> bool:
    """Whether the source's `[sources.NAME]` table has this setting."""
    return spec.name is not None and getattr(_tables[spec.name], setting) is not None
