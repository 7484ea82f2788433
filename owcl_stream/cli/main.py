"""The table of verbs, and how any of them ends."""

import logging
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from owcl_stream.cli import (
    backup,
    classify,
    config,
    console,
    corrections,
    demo,
    evaluate,
    export,
    finetune,
    listings,
    migrate,
    network,
    run,
    teach,
)
from owcl_stream.cli.bench import bench
from owcl_stream.cli.doctor import doctor
from owcl_stream.cli.replay import replay
from owcl_stream.cli.sharing import import_, share
from owcl_stream.domain.errors import OwclError, Reported, describe
from owcl_stream.protocol import process

_VERBS: dict[str, list[Callable[..., None]]] = {
    "Watch": [demo.demo, run.run, console.console, replay, classify.classify, network.keygen],
    "Teach": [
        teach.teach,
        teach.label,
        teach.ignore,
        teach.mark_unknown,
        teach.adapt,
        corrections.dismiss,
    ],
    "Look": [
        listings.unknowns,
        listings.classes,
        listings.samples,
        listings.history,
        listings.status,
    ],
    "Correct": [
        corrections.undo,
        corrections.rename,
        corrections.merge,
        corrections.relabel,
        corrections.forget,
        corrections.purge,
    ],
    "Share": [share, import_],
    "Maintain": [doctor, backup.backup, backup.restore],
    "Workstation": [export.export, finetune.finetune, migrate.migrate, evaluate.eval, bench],
}

log = logging.getLogger(__name__)


def _owcl(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Names what it has been taught, says "unknown" about the rest, and learns as it runs."""
    if not context.invoked_subcommand:
        typer.echo(f"owcl {version('owcl-stream')}" if show_version else context.get_help())


def main() -> NoReturn:
    process.log_to_stderr()
    for request_to_stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request_to_stop, signal.default_int_handler)
    app = typer.Typer(
        add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback(invoke_without_command=True)(_owcl)
    for panel, verbs in _VERBS.items():
        for verb in verbs:
            app.command(verb.__name__.rstrip("_").replace("_", "-"), rich_help_panel=panel)(verb)
    command = config.with_config_option(typer.main.get_group(app))
    try:
        sys.exit(command.main(prog_name="owcl", standalone_mode=False))
    except typer.TyperException as error:
        log.error("%s; see --help", " ".join(error.format_message().split()).rstrip("."))
        sys.exit(error.exit_code)
    except Reported:
        sys.exit(1)
    except (OwclError, OSError) as error:
        log.error("%s", describe(error))
        sys.exit(1)
