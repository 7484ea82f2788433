"""The commands that maintain a robot: `backup`, `restore`, `migrate`, `doctor` and `keygen`."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from owcl_stream.cli.options import (
    DeviceOption,
    JsonOption,
    ModelOption,
    StateOption,
    WholeFrameOption,
)
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import keys
from owcl_stream.runtime import locate
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.sources.frame import printable
from owcl_stream.storage import backup as backups
from owcl_stream.storage import migration
from owcl_stream.storage.state import State
from owcl_stream.tools import output
from owcl_stream.tools.doctor import bug_report, checks, finding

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


def migrate(
    model: Annotated[str, Option(metavar="BUNDLE", help="The new bundle's folder or model name.")],
    state: StateOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Move a state to another bundle by embedding its images again. This is reversible."""
    (robot_state := State(state)).check_exists()
    encoder = Encoder(locate.bundle(model), device)
    with output.progress() as bar:
        done = migration.migrate(
            robot_state, encoder, fit_head, partial(bar.track, description="embedding")
        )
    if done.set_aside:
        samples = count(done.set_aside, "sample")
        log.warning("%s came with no image: set aside until you migrate back", samples)
    reverse = f"owcl migrate --model {done.previous_bundle}"
    shown = {"bundle": done.bundle, "samples": done.samples, "to go back": reverse}
    output.record(done, shown, as_json)


def doctor(
    source: Annotated[
        list[str] | None,
        Option(
            metavar="S",
            help="A source to test. Repeatable.",
            show_default="those of `run` in the configuration, or the connected cameras",
        ),
    ] = None,
    state: StateOption = None,
    model: ModelOption = None,
    whole_frame: WholeFrameOption = None,
    device: DeviceOption = "auto",
    report: Annotated[
        bool,
        Option(
            "--report",
            help="Also run the models on each device, and print Markdown for a bug report.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check this machine's setup, and say how to fix each problem. It changes no state."""
    findings = checks.run_all(state, model, device, source or [], whole_frame, is_thorough=report)
    if report and not as_json:
        raise Exit(bug_report.report(findings))
    raise Exit(finding.report(findings, as_json))


def keygen(
    name: Annotated[Path, Argument(help="Write NAME.key, and the secret NAME.key_secret.")],
    as_json: JsonOption = False,
) -> None:
    """Generate a key pair for a pipeline or a client on the network."""
    if (name := name.expanduser()).is_dir():
        raise OwclError(f"{name} is a folder", f"give the pair a name, such as {name / 'robot'}")
    public, secret = keys.generate(name.with_suffix("") if name.suffix == keys.PUBLIC else name)
    paths = {"public": printable(public), "secret": printable(secret)}
    output.record(paths, paths, as_json)
