"""`owcl classify`."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from owcl_stream.api.frame_reader import FrameReader
from owcl_stream.cli import options
from owcl_stream.domain.events import DetectedObject, Prediction
from owcl_stream.domain.presence import Presence
from owcl_stream.perception.crops import parse_region, parse_zones
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.services.learner import binding
from owcl_stream.sources import files
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.state import State
from owcl_stream.tools import output
from owcl_stream.tools.annotated_copies import AnnotatedCopies

log = logging.getLogger(__name__)


def classify(
    paths: Annotated[list[Path], typer.Argument(help="Images, videos, or folders of them.")],
    save: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save copies with the boxes and names in this folder."),
    ] = None,
    roi: options.RoiOption = None,
    zone: options.ZoneOption = None,
    state: options.StateOption = None,
    model: options.ModelOption = None,
    whole_frame: options.WholeFrameOption = None,
    device: options.DeviceOption = "auto",
    strictness: options.StrictnessOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Classify images and videos: one prediction for each frame, in the order given."""
    sources, region, place = files.from_arguments(paths), parse_region(roi), State(state)
    if state or place.head.exists():  # a head file without its store does not name its bundle
        place.check_exists()
    bundle = binding.bundle_for(place, model)
    mode, zones = binding.mode_for(place, bundle, whole_frame), parse_zones(zone or [])
    reader = FrameReader(pipeline := PerceptionPipeline(Encoder(bundle, device), mode, region))
    pipeline.cropper.zones = zones
    if place.store.exists():
        binding.bind(place, bundle, whole_frame=whole_frame)
    head = HeadFileReader(place.head).head.at(strictness)
    if not head.names:
        log.warning("nothing has been taught in %s, so everything is unknown", place.folder)
    prediction = None
    with closing(AnnotatedCopies(save)) if save else nullcontext() as copies:
        watched = [copies.watched(source) for source in sources] if copies else sources
        for prediction in _with_events(reader.predictions(watched, head)):
            if copies:
                copies.save(prediction)
            if output.prints_text(as_json):
                output.say(_line(prediction))
                for found in prediction.objects if mode == "objects" else ():
                    output.say(_object_line(found))
            else:
                output.print_json(prediction)
    if prediction is None:
        raise typer.Exit(1)
    output.finish(len(reader.skipped))


def _with_events(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
    presence = Presence()
    for prediction in predictions:
        if prediction.frame == 0:  # of the next source
            presence = Presence()
        yield presence.with_events(prediction)


def _object_line(found: DetectedObject) -> str:
    verdict = output.verdict(found.status, found.label)
    box = ",".join(f"{at:.0f}" for at in found.box)
    return f"  {verdict:<18} at {box}" + "".join(f", in {zone}" for zone in found.zones)


def _line(prediction: Prediction) -> str:
    details = f"score {prediction.score:.2f}, threshold {prediction.threshold:.2f}"
    if prediction.nearest and not prediction.label:
        details += f", nearest {prediction.nearest}"
    verdict = output.verdict(prediction.status, prediction.label)
    return f"{verdict:<20} {prediction.file}  ({details})"
