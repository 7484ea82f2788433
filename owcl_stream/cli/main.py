"""The table of commands, and the conversion of errors to an exit status."""

import logging
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from owcl_stream.cli import config, listings, teach
from owcl_stream.cli.bench import bench
from owcl_stream.cli.classify import classify
from owcl_stream.cli.console import console
from owcl_stream.cli.corrections import dismiss, forget, merge, purge, relabel, rename, undo
from owcl_stream.cli.demo import demo
from owcl_stream.cli.evaluate import eval
from owcl_stream.cli.export import export
from owcl_stream.cli.finetune import finetune
from owcl_stream.cli.fit_head import fit_head
from owcl_stream.cli.maintenance import backup, doctor, keygen, migrate, restore
from owcl_stream.cli.replay import replay
from owcl_stream.cli.run import run
from owcl_stream.cli.seen import seen
from owcl_stream.cli.sharing import import_, share
from owcl_stream.domain.errors import OwclError, Reported, describe
from owcl_stream.protocol import process

Command = Callable[..., None]

# Each of these summaries fits on one line of an 80-column terminal.
_SUMMARIES: dict[Command, str] = {
    teach.teach: "Teach classes from folders, images, videos or a camera.",
    teach.label: "Name an unknown from that list, or correct a past sighting.",
    teach.ignore: "Teach that it is background: it is reported as ignored.",
    teach.mark_unknown: "Teach that it has no class: unknown, but not in the inbox.",
    dismiss: "Clear it from the inbox and teach nothing: it may return.",
    forget: "Stop using a class or samples: undo brings them back.",
    purge: "Erase a class or samples from the disk: there is no undo.",
}
_PANELS: dict[str, list[Command]] = {
    "Start here": [demo, run, teach.teach, listings.unknowns, teach.label, listings.status],
    "Reject or remove something": [teach.ignore, teach.mark_unknown, dismiss, forget, purge],
    "Correct and improve": [teach.describe, undo, rename, merge, relabel, teach.adapt],
    "Inspect": [seen, classify, console, listings.classes, listings.samples, listings.history],
    "Share and maintain": [share, import_, backup, restore, doctor, keygen],
    "Models and measurements": [export, finetune, fit_head, migrate, eval, replay, bench],
}

log = logging.getLogger(__name__)


def _owcl(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A camera that names what you taught it, says "unknown" otherwise, and learns as it runs."""
    if not context.invoked_subcommand:
        typer.echo(f"owcl {version('owcl-stream')}" if show_version else context.get_help())


def main() -> NoReturn:
    process.log_to_stderr()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.default_int_handler)
    app = typer.Typer(
        add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback(invoke_without_command=True)(_owcl)
    for panel, commands in _PANELS.items():
        for command in commands:
            name = command.__name__.rstrip("_").replace("_", "-")
            app.command(name, short_help=_SUMMARIES.get(command), rich_help_panel=panel)(command)
    group = config.with_config_option(typer.main.get_group(app))
    try:
        sys.exit(group.main(prog_name="owcl", standalone_mode=False))
    except typer.TyperException as error:
        log.error("%s; see --help", " ".join(error.format_message().split()).rstrip("."))
        sys.exit(error.exit_code)
    except Reported:
        sys.exit(1)
    except (OwclError, OSError) as error:
        log.error("%s", describe(error))
        sys.exit(1)
