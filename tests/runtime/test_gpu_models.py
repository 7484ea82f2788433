"""The default encoder and finder on a GPU. On the CPU, the same checks run on the tiny ones."""

import pytest

from owcl_stream import Recognizer
from owcl_stream.sources import photos
from owcl_stream.tools.doctor import agreement
from tests.devices import DEVICES, ON_A_GPU
from tests.things import scene


def bundle_for(device, request):
    return request.getfixturevalue("object_bundle" if device == "cpu" else "default_bundle")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("part", "max_batch"), [("encoder", 1), ("encoder", 2), ("finder", 2)])
def test_each_model_agrees_with_the_cpu(device, part, max_batch, request):
    bundle = bundle_for(device, request)
    found = agreement.measure(bundle.finder if part == "finder" else bundle, device, max_batch)
    assert found.cosine >= found.min_cosine
    if device != "cpu":
        assert (found.precision, found.is_graph) == ("fp16", max_batch == 1)


@pytest.mark.timeout(3600)  # for TensorRT's engines
@pytest.mark.parametrize("device", [*DEVICES, pytest.param("auto", marks=ON_A_GPU)])
def test_an_object_that_was_taught_on_the_cpu_is_found_and_named(device, request, state):
    model = bundle_for(device, request).folder
    image = scene({"red": (40, 60)}) if device == "cpu" else photos.photo("coffee")
    teacher = Recognizer(state, model=model, device="cpu")
    teacher.teach("thing", [image])
    (expected, *_) = teacher.classify(image).objects
    objects = Recognizer(state, model=model, device=device).classify(image).objects
    boxes = [found.box for found in objects if found.label == "thing"]
    assert any(box == pytest.approx(expected.box, abs=0.05 * len(image)) for box in boxes)
