"""`owcl migrate`."""

import logging
from functools import partial
from typing import Annotated

import typer

from owcl_stream.cli.options import DeviceOption, JsonOption, StateOption
from owcl_stream.domain.words import count
from owcl_stream.perception.encoder import Encoder
from owcl_stream.runtime import locate
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.storage import migration
from owcl_stream.storage.state import State
from owcl_stream.tools import output

log = logging.getLogger(__name__)


def migrate(
    model: Annotated[
        str,
        typer.Option(
            metavar="BUNDLE", help="A bundle's folder, or a model's name on Hugging Face."
        ),
    ],
    state: StateOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Move a state to another bundle, by embedding its pictures again. It can be moved back."""
    (place := State(state)).check_exists()
    encoder = Encoder(locate.bundle(model), device)
    with output.progress() as bar:
        done = migration.migrate(
            place, encoder, fit_head, partial(bar.track, description="embedding")
        )
    if done.set_aside:
        log.warning(
            "%s came with no image: set aside until the state is back on the bundle that it had",
            count(done.set_aside, "sample"),
        )
    shown = {
        "bundle": done.bundle,
        "samples": done.samples,
        "to go back": f"owcl migrate --model {done.previous_bundle}",
    }
    output.record(done, shown, as_json)
