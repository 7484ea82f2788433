"""`owcl classify`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from owcl_stream.api.file_reader import Reader
from owcl_stream.cli.options import (
    DeviceOption,
    JsonOption,
    ModelOption,
    RoiOption,
    StateOption,
    StrictnessOption,
)
from owcl_stream.domain.events import Prediction
from owcl_stream.perception.crops import parse_region
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.tracker import Tracker
from owcl_stream.services.learner import binding
from owcl_stream.sources import files
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.state import State
from owcl_stream.tools import output

log = logging.getLogger(__name__)


def classify(
    paths: Annotated[list[Path], typer.Argument(help="Images, videos, or folders of them.")],
    roi: RoiOption = None,
    state: StateOption = None,
    model: ModelOption = None,
    device: DeviceOption = "auto",
    strictness: StrictnessOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give one prediction for each image or video frame, in the order of the input."""
    sources, region, place = files.named(paths), parse_region(roi), State(state)
    if state or place.head.exists():  # a head alone does not say which bundle it is for
        place.check_exists()
    bundle = binding.bundle_for(place, model)
    reader = Reader(Encoder(bundle, device), region)
    if place.store.exists():
        binding.bind(place, bundle)
    head = HeadFileReader(place.head).head.at(strictness)
    if not head.names:
        log.warning("nothing has been taught in %s, so everything is unknown", place.folder)
    watches = {source: Tracker(source.name, bundle) for source in sources}
    predictions = 0
    for source, shot, embedding in reader.frames(sources):
        one = watches[source].predict(shot, embedding, head.classify(embedding[None])[0], head)
        predictions += 1
        if output.is_for_people(as_json):
            output.say(_line(one))
        else:
            output.print_json(one)
    if not predictions:
        raise typer.Exit(1)
    output.finish(len(reader.skipped))


def _line(one: Prediction) -> str:
    verdict = output.verdict(one.status, one.label)
    nearest = f", nearest {one.nearest}" if one.nearest and not one.label else ""
    return f"{verdict:<20} {one.file}  (score {one.score:.2f} against {one.threshold:.2f}{nearest})"
