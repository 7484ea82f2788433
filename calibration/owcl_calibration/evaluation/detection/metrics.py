"""Detection metrics at IoU 0.5. Boxes are matched, and AP is computed, by pycocotools."""

import contextlib
import io
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from owcl_stream.domain.boxes import Box
from owcl_stream.sources.datasets.boxed import BoxedImage
from owcl_stream.tools.jobs import Figures

_IOU, _MAX_BOXES = 0.5, 1000
_ANY = "any"  # the one class of a match that ignores names


@dataclass(frozen=True)
class ScoredBox:
    box: Box  # in fractions, which leave the IoU unchanged
    nearest: str | None
    score: float
    is_named: bool  # if not, the method calls it unknown or does not report it


Boxes = list[list[ScoredBox]]  # of each image


@dataclass(frozen=True)
class Matches:
    """Detections against the truth. Those that lie on a crowd of their class are left out."""

    detections: list[tuple[int, ScoredBox, bool]]  # the image's index, and whether it is correct
    objects: dict[str, int]  # by class
    average_precision: dict[str, float | None]


def match(truth: Sequence[BoxedImage], boxes: Boxes, classes: Sequence[str]) -> Matches:
    ids = {label: id for id, label in enumerate(classes)}
    true = [
        _annotation(index, ids[label], box, iscrowd=is_crowd)
        for index, image in enumerate(truth)
        for is_crowd, objects in enumerate((image.objects, image.crowds))
        for label, box in objects
        if label in ids
    ]
    found = [(index, box) for index, own in enumerate(boxes) for box in own if box.nearest in ids]
    detected = [_annotation(i, ids[str(box.nearest)], box.box, score=box.score) for i, box in found]
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its progress
        sizes = len(truth), len(classes)
        evaluation = COCOeval(_coco(true, *sizes), _coco(detected, *sizes), "bbox")
        evaluation.params.iouThrs, evaluation.params.maxDets = np.array([_IOU]), [_MAX_BOXES]
        evaluation.params.areaRng = [[0, np.inf]]
        evaluation.evaluate()
        evaluation.accumulate()
    detections = [
        (found[id - 1][0], found[id - 1][1], bool(matched))
        for own in filter(None, evaluation.evalImgs)
        for id, matched, is_ignored in zip(
            own["dtIds"], own["dtMatches"][0], own["dtIgnore"][0], strict=True
        )
        if not is_ignored
    ]
    labels = [label for image in truth for label, _ in image.objects]
    objects = {label: labels.count(label) for label in classes}
    precision = evaluation.eval["precision"][0, :, :, 0, 0].mean(axis=0).tolist()  # (classes,)
    by_class = {label: precision[id] if objects[label] else None for label, id in ids.items()}
    return Matches(detections, objects, by_class)


def named(boxes: Boxes) -> Boxes:
    return [[box for box in own if box.is_named] for own in boxes]


def on_taught(
    truth: Sequence[BoxedImage], boxes: Boxes, classes: Sequence[str]
) -> tuple[Figures, dict[str, Figures]]:
    """The figures over all these classes, and of each. AP also ranks the boxes without a name."""
    ranked, reported = match(truth, boxes, classes), match(truth, named(boxes), classes)
    by_class = {
        label: {"ap50": ranked.average_precision[label]} | _counted(reported, [label])
        for label in classes
    }
    overall = {"ap50": mean(ranked.average_precision.values())} | _counted(reported, classes)
    return overall | _hindsight(ranked), by_class


def on_untaught(truth: Sequence[BoxedImage], boxes: Boxes, taught: Sequence[str]) -> Figures:
    """The fractions of the other classes' objects that have an unknown box, and a named one."""
    untaught = [
        BoxedImage(
            image.path, None, [(_ANY, b) for label, b in image.objects if label not in taught]
        )
        for image in truth
    ]

    def covered(is_named: bool) -> Figures:
        chosen = [
            [replace(b, nearest=_ANY) for b in own if b.is_named == is_named] for own in boxes
        ]
        return _counted(match(untaught, chosen, [_ANY]), [_ANY])

    unknown = covered(is_named=False)
    return {
        "objects": unknown["objects"],
        "boxed_as_unknown": unknown["recall"],
        "misnamed": covered(is_named=True)["recall"],
        "unknown_boxes_per_image": (unknown["detections"] or 0) / len(truth),
    }


def mean(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return statistics.fmean(present) if present else None


def _counted(matches: Matches, classes: Sequence[str]) -> Figures:
    outcomes = [is_correct for _, box, is_correct in matches.detections if box.nearest in classes]
    correct, objects = sum(outcomes), sum(matches.objects[label] for label in classes)
    return {
        "precision": correct / len(outcomes) if outcomes else None,
        "recall": correct / objects if objects else None,
        "f1": 2 * correct / (len(outcomes) + objects) if outcomes or objects else None,
        "objects": objects,
        "detections": len(outcomes),
    }


def _hindsight(matches: Matches) -> Figures:
    """The best F1 of any one threshold on the score."""
    ranked = sorted(matches.detections, key=lambda detection: -detection[1].score)
    scores = np.array([box.score for _, box, _ in ranked])
    correct = np.cumsum([is_correct for _, _, is_correct in ranked])
    f1 = 2 * correct / (np.arange(1, len(ranked) + 1) + sum(matches.objects.values()))
    is_last_of_tie = np.diff(scores, append=-np.inf) < 0  # no threshold separates equal scores
    return {"hindsight_f1": float(f1[is_last_of_tie].max(initial=0))}


def _annotation(image: int, category: int, box: Box, **others: float) -> dict[str, Any]:
    x0, y0, x1, y1 = box
    bbox = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
    return {"image_id": image, "category_id": category} | bbox | others


def _coco(annotations: list[dict[str, Any]], images: int, classes: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": id} for id in range(images)],
        "categories": [{"id": id} for id in range(classes)],
        # From 1, as COCOeval takes the id 0 for no match.
        "annotations": [entry | {"id": id} for id, entry in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco
