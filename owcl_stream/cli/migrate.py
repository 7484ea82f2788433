"""`owcl migrate`."""

import logging
from functools import partial
from typing import Annotated

from typer import Option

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
