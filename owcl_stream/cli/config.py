"""Options from a TOML file: shared ones at its top, and each verb's own in a table of its name."""

import difflib
import os
import sys
from collections.abc import Collection
from pathlib import Path

import typer
from typer.core import TyperGroup

from owcl_stream.api import named_sources
from owcl_stream.domain.errors import OwclError, reason

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_VARIABLE = "OWCL_CONFIG"
_SHARED = ("state", "model", "device", "head", "strictness")
_REHEARSALS = ("replay", "eval")  # they must not teach or test the robot's own state unasked
_MAX_BYTES = 2**20


def with_config_option(owcl: TyperGroup) -> TyperGroup:
    """`--config FILE`, before a verb or after it. The command line overrides the file."""

    def apply(context: typer.Context, file: str | None) -> None:
        file = context.meta["config"] = file or context.meta.get("config") or os.getenv(_VARIABLE)
        if file and context.parent:
            context.default_map = _read(Path(file).expanduser(), owcl)[str(context.command.name)]

    def carrier(
        config: str | None = typer.Option(
            None,
            metavar="FILE",
            help="Take options from this TOML file.",
            show_default=f"${_VARIABLE}",
            callback=apply,
            is_eager=True,
            expose_value=False,
        ),
    ) -> None:
        """Typer makes options from signatures only."""

    app = typer.Typer(add_completion=False)
    app.command()(carrier)
    for command in (owcl, *owcl.commands.values()):
        command.params += typer.main.get_command(app).params
    return owcl


def _read(path: Path, owcl: TyperGroup) -> dict[str, dict[str, object]]:
    """Every verb's defaults, by parameter name. The whole file is checked, whichever verb runs."""
    if path.stat().st_size > _MAX_BYTES:
        raise OwclError(f"{path} is over the limit of 1 MiB for a configuration; check the path")
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise OwclError(f"{path} is not UTF-8; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise OwclError(f"{path} is not valid TOML: {reason(error)}") from None
    options = {
        verb: {p.opts[0][2:]: p for p in command.params if p.opts[0][:2] == "--" and p.expose_value}
        for verb, command in owcl.commands.items()
    }
    names = _read_sources(path, document.pop("sources", {}))
    if names and isinstance(run := document.setdefault("run", {}), dict):
        listed = _as_typed(path, "source", run.get("source", []), repeats=True)
        run["source"] = [*listed, *(name for name in names if name not in listed)]
    for key, value in document.items():
        if key in _SHARED or (key in options and isinstance(value, dict)):
            continue
        if homes := [f"[{verb}]" for verb in options if key in options[verb]]:
            raise OwclError(f"{path}: {key!r} belongs in a verb's table, such as {homes[0]}")
        raise _unknown(path, key, [*_SHARED, "sources", *options])
    defaults: dict[str, dict[str, object]] = {}
    for verb, known in options.items():
        shared = {key: document[key] for key in _SHARED if key in document and key in known}
        if verb in _REHEARSALS:
            shared.pop("state", None)
        if verb == "doctor":  # it checks what `run` would use
            shared |= {key: value for key, value in document.get("run", {}).items() if key in known}
        defaults[verb] = {}
        for key, value in (shared | document.get(verb, {})).items():
            if key not in known:
                raise _unknown(path, f"{verb}.{key}", [f"{verb}.{option}" for option in known])
            defaults[verb][str(known[key].name)] = _as_typed(path, key, value, known[key].multiple)
    return defaults


def _read_sources(path: Path, tables: object) -> list[str]:
    """Make the `[sources.NAME]` tables known to `--source`, and give their names."""
    if not (isinstance(tables, dict) and all(isinstance(table, dict) for table in tables.values())):
        raise OwclError(f"{path}: write each source as a table [sources.NAME], with an `address`")
    known = named_sources.SourceTable.__struct_fields__
    for table in tables.values():
        for key in table:
            if key not in known:
                raise _unknown(path, key, known, f"a source takes {', '.join(known)}")
    try:
        named_sources.configure(tables)
    except OwclError as error:
        raise OwclError(f"{path}: {error}") from None
    return list(tables)


def _as_typed(path: Path, key: str, value: object, repeats: bool) -> str | list[str]:
    """The value as it would be typed on the command line, to go through the same checks."""
    if repeats:
        each = value if isinstance(value, list) else [value]
        return [str(_as_typed(path, key, one, repeats=False)) for one in each]
    if isinstance(value, list | dict):
        raise OwclError(f"{path}: {key!r} takes text or a number, as on the command line")
    return str(value)


def _unknown(
    path: Path, key: str, known: Collection[str], hint: str = "see --help for the options"
) -> OwclError:
    close = difflib.get_close_matches(key, known, n=1)
    cure = f"did you mean {close[0]!r}?" if close else hint
    return OwclError(f"{path} has the unknown key {key!r}; {cure}")
