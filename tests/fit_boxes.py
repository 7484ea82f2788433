"""Fits `runtime/box_coefficients.json` to the first half of each set in `scenes`.

The first half is split in two. Each part is taught in several ways, and judged on the other. The
second half, on which `docs/measurements.md` reports, is never read.
"""

import hashlib
import json
import os
import sys
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from sklearn.linear_model import LogisticRegression

from owcl_calibration.evaluation import cache
from owcl_stream.domain.boxes import as_array, as_box, iou
from owcl_stream.domain.examples import Examples
from owcl_stream.head import context, weighed
from owcl_stream.head.settings import BoxCoefficients
from owcl_stream.head.statistics import Statistics
from owcl_stream.perception.cropper import crop_object
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.finder import Finder
from owcl_stream.perception.photo import PhotoCropper, background_frames
from owcl_stream.runtime import locate, shipped
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.sources import images

OUT = Path(shipped.__file__).with_name("box_coefficients.json")
# Of each set's first half, every so many frames are used; and so many in a row stay together.
SETS = {"tools": (1, 6), "lmo": (2, 13), "ycbv_clips": (10, 1)}


@dataclass(frozen=True, eq=False)
class Frame:
    image: np.ndarray
    objects: list
    found: object

    def submit(self, image, region):
        """Stands in for the finder, with its result for this frame."""
        (future := Future()).set_result(self.found)
        return future


def load(folder, step, finder):
    listed = json.loads((folder / "boxes.json").read_bytes())["frames"]
    for frame in listed[: len(listed) // 2 : step]:
        image = images.decode(folder / frame["file"], frame["file"])
        yield Frame(
            image, frame["objects"], finder.submit(image, (0, 0, *image.shape[1::-1])).result()
        )


def lessons(names):
    """Which classes are taught, with how many boxes, whether with backgrounds; and a weight."""
    yield names, 10, True, 3
    yield names, 2, True, 1
    for turn in range(3):
        yield [name for at, name in enumerate(names) if at % 3 != turn], 10, True, 1
    for at in range(len(names) - 1):
        for with_background, weight in ((True, 0.4), (False, 0.15)):
            yield names[at : at + 1 + at % 2], 10, with_background, weight
            yield names[at : at + 1 + at % 3], 1 + at % 2, with_background, weight


def teach(frames, names, count, with_background, bundle, embed):
    chosen = {}
    for name in names:
        own = [(f, each["box"]) for f in frames for each in f.objects if each["label"] == name]
        for at in sorted({int((n + 0.5) * len(own) / count) for n in range(count)}):
            chosen.setdefault(own[at][0], []).append((name, tuple(own[at][1])))
    samples, classes, backgrounds = {}, {name: [] for name in names}, []
    wanted = background_frames(len(chosen), len(names)) if with_background else ()
    for at, (frame, taught) in enumerate(chosen.items()):
        cropper = PhotoCropper(bundle.manifest.preprocessing.size, "objects", frame)
        objects, others = cropper.crop_all(frame.image, [box for _, box in taught], at in wanted)
        embed([*objects, *others])
        samples |= {each.picture_id: each for each in objects}
        samples |= {f"b{each.picture_id}": each for each in others}
        backgrounds += [f"b{each.picture_id}" for each in others]
        for (name, _), each in zip(taught, objects, strict=True):
            classes[name].append((each.picture_id,))

    def lookup(ids):
        return np.stack([samples[id].embedding for id in ids])

    examples = {name: Examples(name, "named", tuple(own)) for name, own in classes.items()}
    head = weighed.fit([*examples.values()], lookup, Statistics(), bundle.profile)
    fitted = context.fit(
        {column: examples[name] for column, name in enumerate(head.names)},
        backgrounds,
        lookup,
        lambda ids: [samples[id].token for id in ids],
        shipped.box_coefficients(),
        bundle.manifest.unrelated_cosine,
    )
    return replace(head, context=fitted)


def rows(frame, head, size, embed):
    """The terms of each candidate box, and whether its nearest class is right."""
    found = frame.found
    boxes = [
        crop_object(frame.image, as_box(found.boxes[at]), size, found.token(at))
        for at in found.candidates(head.context)
    ]
    embed(boxes)
    verdicts = (
        head.classify_by_pictures(np.stack([box.embedding for box in boxes])) if boxes else []
    )
    for box, verdict in zip(boxes, verdicts, strict=True):
        column, odds = head.names.index(verdict.nearest), head.odds_of(verdict.score)
        similarities = head.context.similarities(box.embedding, column)
        if (terms := head.context.terms(box.token, column, odds, similarities)) is not None:
            true = [each["box"] for each in frame.objects if each["label"] == verdict.nearest]
            yield terms, (iou(as_array(box.box), as_array(true)) >= 0.5).any()


def fill_in(encoder, stored, detections):
    keys = {each: hashlib.sha256(each.crop.tobytes()).digest() for each in detections}
    for each, key in keys.items():
        each.embedding = stored.get(key)
    if missing := [each for each in detections if each.embedding is None]:
        encoder.fill_in(missing)
        stored.put([keys[each] for each in missing], np.stack([e.embedding for e in missing]))


def fit(scenes, encoder, stored):
    finder, embed, table = Finder(encoder), partial(fill_in, encoder, stored), []
    for name, (step, run) in SETS.items():
        frames = list(load(scenes / name, step, finder))
        parts = [[f for at, f in enumerate(frames) if at // run % 2 == part] for part in (0, 1)]
        for taught, judged in (parts, parts[::-1]):
            names = sorted({each["label"] for frame in taught for each in frame.objects})
            for *lesson, weight in lessons(names):
                head = teach(taught, *lesson, encoder.bundle, embed)
                for frame in judged if head.context else ():
                    table += [(*row, weight) for row in rows(frame, head, encoder.size, embed)]
        print(f"{name}: {len(table)} boxes so far", file=sys.stderr)
    model = LogisticRegression(C=100, fit_intercept=False, max_iter=5000)
    return BoxCoefficients(
        *model.fit(*map(np.array, zip(*table, strict=True))).coef_[0].round(3).tolist()
    )


if __name__ == "__main__":
    data = Path(os.getenv("OWCL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    encoder = Encoder(locate.bundle(DEFAULT_MODEL))
    file = cache.path(encoder.bundle, encoder.precision)
    fitted = cache.using(file, partial(fit, data / "scenes", encoder))
    OUT.write_bytes(msgspec.json.format(msgspec.json.encode(fitted)) + b"\n")
