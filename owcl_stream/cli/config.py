"""Options from a TOML file: shared ones at the top, and one table for each command."""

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
_SHARED = ("state", "model", "whole-frame", "device", "head", "strictness")
_EXPERIMENTS = ("replay", "eval")  # these use the robot's own state only if asked explicitly
_MAX_BYTES = 2**20


def with_config_option(owcl: TyperGroup) -> TyperGroup:
    """Add `--config FILE`, before or after any command. The command line overrides the file."""

    def apply(context: typer.Context, file: str | None) -> None:
        file = context.meta["config"] = file or context.meta.get("config") or os.getenv(_VARIABLE)
        if file and context.parent:
            path = Path(file).expanduser()
            try:
                context.default_map = _read(path, owcl)[str(context.command.name)]
            except OwclError as error:
                raise OwclError(f"{path}: {error.cause}", error.hint, error.code) from None

    def template(
        config: str | None = typer.Option(
            None,
            metavar="FILE",
            help="Read options from this TOML file.",
            show_default=f"${_VARIABLE}",
            callback=apply,
            is_eager=True,
            expose_value=False,
        ),
    ) -> None:
        """Typer can make an option only from a function's signature."""

    app = typer.Typer(add_completion=False)
    app.command()(template)
    for command in (owcl, *owcl.commands.values()):
        command.params += typer.main.get_command(app).params
    return owcl


def _read(path: Path, owcl: TyperGroup) -> dict[str, dict[str, object]]:
    """Check the whole file, and return each command's defaults by parameter name."""
    if path.stat().st_size > _MAX_BYTES:
        raise OwclError("the file is over the limit of 1 MiB", "check the path", "over_limit")
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise OwclError("the file is not UTF-8", "save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise OwclError(f"the file is not valid TOML: {reason(error)}", "correct it") from None
    options = {
        name: {p.opts[0][2:]: p for p in command.params if p.opts[0][:2] == "--" and p.expose_value}
        for name, command in owcl.commands.items()
    }
    names = _read_sources(document.pop("sources", {}))
    if names and isinstance(run := document.setdefault("run", {}), dict):
        listed = _as_argument("source", run.get("source", []), repeats=True)
        run["source"] = [*listed, *(name for name in names if name not in listed)]
    for key, value in document.items():
        if key in _SHARED or (key in options and isinstance(value, dict)):
            continue
        if tables := [command for command in options if key in options[command]]:
            raise OwclError(f"{key!r} belongs in a command's table", f"put it below [{tables[0]}]")
        raise _unknown_key(key, [*_SHARED, "sources", *options])
    defaults: dict[str, dict[str, object]] = {command: {} for command in options}
    for command, known in options.items():
        shared = {key: document[key] for key in _SHARED if key in document and key in known}
        if command in _EXPERIMENTS:
            shared.pop("state", None)
        if command == "doctor":  # it checks what `run` would use
            shared |= {key: value for key, value in document.get("run", {}).items() if key in known}
        for key, value in (shared | document.get(command, {})).items():
            if key not in known:
                raise _unknown_key(f"{command}.{key}", [f"{command}.{name}" for name in known])
            defaults[command][str(known[key].name)] = _as_argument(key, value, known[key].multiple)
    return defaults


def _read_sources(tables: object) -> list[str]:
    """Register the `[sources.NAME]` tables for `--source`, and return their names."""
    if not (isinstance(tables, dict) and all(isinstance(table, dict) for table in tables.values())):
        raise OwclError("a source is not a table", "write [sources.NAME], and its `address` below")
    known = named_sources.SourceTable.__struct_fields__
    if unknown := [key for table in tables.values() for key in table if key not in known]:
        raise _unknown_key(unknown[0], known, f"a source takes {', '.join(known)}")
    named_sources.configure(tables)
    return list(tables)


def _as_argument(key: str, value: object, repeats: bool) -> str | list[str]:
    """Convert a value to command-line text, so that it goes through the same checks."""
    if repeats:
        items = value if isinstance(value, list) else [value]
        return [str(_as_argument(key, item, repeats=False)) for item in items]
    if isinstance(value, list | dict):
        raise OwclError(f"{key!r} takes text or a number", "write it as on the command line")
    return str(value)


def _unknown_key(key: str, known: Collection[str], hint: str = "see --help") -> OwclError:
    similar = difflib.get_close_matches(key, known, n=1)
    return OwclError(f"unknown key {key!r}", f"did you mean {similar[0]!r}?" if similar else hint)
