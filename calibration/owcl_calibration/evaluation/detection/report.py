"""The report on data sets with boxes: one self-contained HTML file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from owcl_calibration.evaluation import html
from owcl_calibration.evaluation.detection import metrics
from owcl_calibration.evaluation.detection.metrics import Boxes
from owcl_calibration.evaluation.detection.protocol import DetectionProtocol, load_image
from owcl_stream.sources import images
from owcl_stream.sources.frame import printable

_SHOWN = 6


def render(figures: Mapping[str, Any], examples: Sequence[list[dict[str, Any]]]) -> str:
    template = html.templates().get_template("detection/report.html")
    return template.render(figures, examples=examples)


def worst_images(protocol: DetectionProtocol, boxes: Boxes) -> list[dict[str, Any]]:
    """The images with the most wrong names and missed objects, with their boxes."""
    classes = protocol.class_sets[0]
    detections = metrics.match(protocol.scored, metrics.named(boxes), classes).detections
    errors = Counter(
        {
            index: sum(label in classes for label, _ in image.objects)
            for index, image in enumerate(protocol.scored)
        }
    )
    for index, _, is_correct in detections:
        errors[index] += -1 if is_correct else 1
    return [
        {
            "name": printable((image := protocol.scored[index]).path.name),
            "url": html.data_url("jpeg", images.encode(images.shrink(load_image(image.path)))),
            "errors": count,
            "truth": image.objects,
            "named": [(box, is_correct) for own, box, is_correct in detections if own == index],
            "unknown": [box for box in boxes[index] if not box.is_named],
        }
        for index, count in (+errors).most_common(_SHOWN)
    ]
