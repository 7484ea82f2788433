"""`owcl backup` and `owcl restore`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from owcl_stream.cli.options import JsonOption, ModelOption, StateOption
from owcl_stream.domain.words import count
from owcl_stream.runtime import locate
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.storage import backup as backups
from owcl_stream.storage.state import State
from owcl_stream.tools import output

log = logging.getLogger(__name__)


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The ZIP archive to write.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace FILE if it exists.")
    ] = False,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the state to one file. A pipeline may run meanwhile."""
    done = backups.back_up(State(state), file, overwrite)
    shown = {"file": done.file, "lessons": done.lessons, "size": f"{done.bytes / 2**20:,.1f} MiB"}
    output.record(done, shown, as_json)


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `owcl backup` wrote.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Restore over a state, which is kept in a subfolder.")
    ] = False,
    state: StateOption = None,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a state from a backup. It refuses while a pipeline runs on that state."""
    bundle = locate.bundle(model) if model else None
    done = backups.restore(State(state), file, fit_head, bundle, replace)
    if bundle and str(bundle.folder) != done.bundle:
        log.warning(
            "the backup was made with another bundle than %s; move the state to it with "
            "`owcl migrate`, or run it with its own",
            bundle.folder,
        )
    elif not Path(done.bundle).exists():
        log.warning("its bundle is not at %s; name it with --model at the next run", done.bundle)
    if done.unpurged:
        back = count(done.unpurged, "sample")
        log.warning("the backup brings back %s that had been purged; purge again if need be", back)
    shown = {"state": done.state, "lessons": done.lessons, "bundle": done.bundle}
    output.record(
        done, shown | ({"the old state": done.replaced} if done.replaced else {}), as_json
    )
