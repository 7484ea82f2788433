"""The results on a data set with boxes, as they are written to JSON."""

from typing import Any

from owcl_calibration.evaluation.detection import metrics
from owcl_calibration.evaluation.detection.metrics import Boxes
from owcl_calibration.evaluation.detection.protocol import DetectionProtocol
from owcl_stream.tools.jobs import PRODUCT


def summarise(
    name: str, protocol: DetectionProtocol, runs: dict[str, list[Boxes]]
) -> dict[str, Any]:
    """`runs` has each method's boxes, for each of the protocol's sets of classes."""
    return {
        "data": name,
        "taught_boxes": {label: len(boxes) for label, boxes in protocol.taught.items()},
        "scored_images": len(protocol.scored),
        "methods": {
            method: _method(protocol, own, has_unknown=method == PRODUCT)
            for method, own in runs.items()
        },
    }


def _method(protocol: DetectionProtocol, runs: list[Boxes], has_unknown: bool) -> dict[str, Any]:
    truth, pairs = protocol.scored, list(zip(runs, protocol.class_sets, strict=True))
    overall, classes = metrics.on_taught(truth, *pairs[0])
    present = {label for image in truth for label, _ in image.objects}
    rotations: list[dict[str, Any]] = []
    for boxes, taught in pairs[1:] or pairs:
        figures = metrics.on_untaught(truth, boxes, taught)
        if not has_unknown:
            figures |= {"boxed_as_unknown": None, "unknown_boxes_per_image": None}
        rotations.append({"untaught": sorted(present - set(taught)), **figures})
    keys = ("boxed_as_unknown", "misnamed", "unknown_boxes_per_image")
    untaught = {key: metrics.mean(rotation[key] for rotation in rotations) for key in keys}
    return {"overall": overall, "classes": classes, "untaught": untaught, "rotations": rotations}
