"""`owcl backup` and `owcl restore`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from owcl_stream.cli.options import JsonOption, ModelOption, StateOption
from owcl_stream.domain.words import count
from owcl_stream.runtime import locate
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.storage import backup as backups
from owcl_stream.storage.state import State
from owcl_stream.tools import output

log = logging.getLogger(__name__)


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="The ZIP archive to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the state into one file, even while the pipeline runs."""
    done = backups.back_up(State(state), file, overwrite)
    shown = {"file": done.file, "lessons": done.lessons, "size": f"{done.bytes / 2**20:,.1f} MiB"}
    output.record(done, shown, as_json)


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="A file from `owcl backup`.")],
    replace: Annotated[
        bool, Option("--replace", help="Replace an existing state, and keep it in a subfolder.")
    ] = False,
    state: StateOption = None,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Restore a state from a backup. Stop its pipeline first."""
    bundle = locate.bundle(model) if model else None
    done = backups.restore(State(state), file, fit_head, bundle, replace)
    if bundle and str(bundle.folder) != done.bundle:
        hint = "run it with its own bundle, or convert it with `owcl migrate`"
        log.warning("the backup was made with another bundle than %s; %s", bundle.folder, hint)
    elif not Path(done.bundle).exists():
        log.warning("its bundle is not at %s; name it with --model at the next run", done.bundle)
    if done.unpurged:
        samples = count(done.unpurged, "sample")
        log.warning("the backup brings back %s that had been purged; purge them again", samples)
    shown = {"state": done.state, "lessons": done.lessons, "bundle": done.bundle}
    if done.replaced:
        shown["the old state"] = done.replaced
    output.record(done, shown, as_json)
