"""The perception pipeline with a finder that returns several boxes, or none."""

import numpy as np
import pytest

from owcl_stream.head.base import Head
from owcl_stream.perception.crops import crop
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.pipeline import PerceptionPipeline
from tests.things import view

LEFT, RIGHT = (0, 0, 0.5, 1), (0.5, 0, 0.5, 1)
SCENE, HEAD = np.hstack([view("red"), view("blue")]), Head()


@pytest.fixture
def pipeline(bundle):
    return PerceptionPipeline(Encoder(bundle, "cpu"))


def process(pipeline, boxes, may_reuse=False):
    pipeline.cropper.finder = lambda image, region: boxes
    detections = pipeline.cropper.crop(Detections("camera", 0, 0), SCENE, may_reuse)
    (detections,) = pipeline.embed([detections])
    return detections, pipeline.predict(detections, HEAD)


def test_each_box_gets_its_own_embedding_and_keeps_its_track_in_any_order(pipeline):
    first, prediction = process(pipeline, [LEFT, RIGHT])
    encoder, (left, right) = pipeline.encoder, first.objects
    expected = encoder.embed([crop(SCENE, encoder.size, box) for box in (LEFT, RIGHT)])
    assert np.array_equal([left.embedding, right.embedding], expected)
    assert prediction.sighting == left.sighting != right.sighting
    second, _ = process(pipeline, [RIGHT, LEFT])
    assert [detection.sighting for detection in second.objects] == [right.sighting, left.sighting]


def test_a_frame_with_no_box_ends_every_track(pipeline):
    _, before = process(pipeline, [LEFT])
    empty, prediction = process(pipeline, [])
    assert (empty.objects, prediction.label) == ([], None)
    assert process(pipeline, [LEFT])[1].sighting != before.sighting


def test_a_still_scene_is_not_embedded_again(pipeline, monkeypatch):
    first, _ = process(pipeline, [LEFT, RIGHT], may_reuse=True)
    monkeypatch.delattr(Encoder, "run")
    second, prediction = process(pipeline, [LEFT, RIGHT], may_reuse=True)
    assert prediction.reused
    assert np.array_equal(second.objects[1].embedding, first.objects[1].embedding)
