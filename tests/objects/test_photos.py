"""Finding, teaching and classifying objects in photographs, through `Recognizer`."""

import io

import numpy as np
import pytest

from owcl_stream import OwclError, Recognizer
from owcl_stream.domain.boxes import as_array, iou
from owcl_stream.domain.lessons import is_background
from owcl_stream.perception import colours, object_stream, proposals
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.finder import Finder
from owcl_stream.protocol import replies, requests
from owcl_stream.runtime import cuda, selection
from owcl_stream.services.learner import backgrounds as painting
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.sources import images, photos
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.state import State
from tests.things import box_at, save_video, scene, view, views

THREE = {"red": (170, 120), "green": (20, 30), "blue": (300, 200)}


@pytest.fixture
def recognizer(state, object_bundle):
    return Recognizer(state, model=object_bundle.folder)


def at(prediction, corner):
    (found,) = [
        o for o in prediction.objects if iou(as_array(o.box), as_array(box_at(*corner))) > 0.7
    ]
    return found


def teach(recognizer, name):
    return recognizer.teach(name, [scene({name: (100, 100)}, seed=seed) for seed in range(1, 7)])


def backgrounds(recognizer):
    classes = recognizer._ask(requests.GetContents(), replies.Contents).classes
    return [sample for each in classes for sample in each.samples if is_background(sample)]


def test_each_object_gets_a_box_and_a_verdict_and_the_central_one_is_the_main_one(recognizer):
    teach(recognizer, "red"), teach(recognizer, "green")
    prediction = recognizer.classify(scene(THREE))
    assert [at(prediction, corner).label for corner in THREE.values()] == ["red", "green", None]
    assert at(prediction, THREE["blue"]).status == "unknown"
    assert (prediction.label, prediction.sighting) == ("red", prediction.objects[0].sighting)
    assert (prediction.width, prediction.height, len(prediction.objects)) == (400, 300, 3)


def test_a_photo_teaches_its_main_object_and_the_receipt_says_which(recognizer):
    (taken,) = recognizer.teach("thing", scene(THREE)).objects
    assert iou(as_array(taken.box), as_array(box_at(*THREE["red"]))) > 0.8
    assert [sample.id for sample in recognizer.samples("thing")] == [taken.sample]
    assert [each.label for each in recognizer.classify(scene(THREE)).objects] == [
        "thing",
        None,
        None,
    ]


def test_a_box_teaches_another_object_than_the_main_one(recognizer):
    recognizer.teach("thing", scene(THREE), boxes=box_at(*THREE["blue"]))
    prediction = recognizer.classify(scene(THREE))
    assert [at(prediction, corner).label for corner in THREE.values()] == [None, None, "thing"]


@pytest.mark.parametrize(
    "box", [(5, 5, 5, 9), (0, 0, np.nan, 9), (500, 0, 600, 50), (1, 2, 3), (0.1, 0.1, 0.9, 0.9)]
)
def test_a_bad_box_teaches_nothing(recognizer, box):
    with pytest.raises(OwclError, match="x0, y0, x1, y1"):
        recognizer.teach("thing", [scene(THREE)], boxes=[box])
    assert not recognizer.classes()


def test_a_bare_surface_is_empty_but_a_texture_and_a_close_up_get_a_verdict(recognizer):
    empty = recognizer.classify(np.full((300, 400, 3), 128, np.uint8))
    assert (empty.status, empty.label, empty.unknown, empty.objects) == ("empty", None, False, [])
    bricks = photos.photo("bricks")
    assert recognizer.classify(bricks).status == "unknown"
    recognizer.teach("wall", bricks), recognizer.teach("red", views("red"))
    assert recognizer.classify(bricks).label == "wall"
    assert recognizer.classify(view("red", 50)).label == "red"
    assert recognizer.classify(view("blue", 50)).unknown


@pytest.mark.parametrize("whole_frame", [False, True])
def test_a_long_thing_is_padded_and_keeps_its_ends(state, object_bundle, whole_frame):
    recognizer = Recognizer(state, model=object_bundle.folder, whole_frame=whole_frame)
    tall = np.full((600, 150, 3), 128, np.uint8)
    tall[30:570, 40:110], tall[30:90, 40:110] = (225, 30, 30), (255, 0, 0)
    recognizer.teach("hammer", tall)
    ((_, jpeg),) = recognizer.images(recognizer.samples("hammer")[0].id)
    stored = images.decode(io.BytesIO(jpeg), "")
    assert stored.shape == (384, 384, 3)  # larger than the encoder's input, for a later model
    assert stored[40, 192, 0] > 245 and abs(stored[340, 192, 0] - 225.0) < 8


def test_own_boxes_take_the_place_of_the_finder_with_any_bundle(state, bundle, monkeypatch):
    recognizer = Recognizer(state, model=bundle.folder)
    recognizer.teach("green", [scene(THREE, seed=s) for s in range(6)], boxes=[box_at(20, 30)] * 6)
    boxes = [box_at(*THREE["blue"]), box_at(*THREE["green"])]
    found = recognizer.classify(scene(THREE), np.array(boxes)).objects
    assert [(each.box, each.label) for each in found] == [(boxes[0], None), (boxes[1], "green")]
    assert [each.label for each in recognizer.classify(scene(THREE), boxes[::-1]).objects] == [
        "green",
        None,
    ]
    assert recognizer.classify(scene(THREE), []).status == "empty"
    monkeypatch.setattr(object_stream, "MAX_OWN_BOXES", 1)
    limited = recognizer.classify(scene(THREE), boxes)
    assert ([each.box for each in limited.objects], limited.omitted) == (boxes[:1], 1)


def test_past_the_limit_the_best_objects_are_kept_and_the_rest_counted(recognizer, monkeypatch):
    for module in (proposals, object_stream):
        monkeypatch.setattr(module, "MAX_OBJECTS", 2)
    prediction = recognizer.classify(scene(THREE))
    assert (len(prediction.objects), prediction.omitted) == (2, 1)
    assert at(prediction, THREE["red"]) == prediction.objects[0]


def test_each_object_lists_the_zones_that_it_is_in(state, object_bundle):
    zones = {"left": (0, 0, 0.4, 1), "top": (0, 0, 1, 0.6)}
    prediction = Recognizer(state, model=object_bundle.folder, zones=zones).classify(scene(THREE))
    assert [at(prediction, c).zones for c in THREE.values()] == [["top"], ["left", "top"], []]


def test_a_state_keeps_its_mode_once_it_has_been_taught(state, object_bundle):
    assert not Recognizer(state, model=object_bundle.folder).status().whole_frame
    teach(Recognizer(state, whole_frame=True), "red")
    assert [each.box for each in Recognizer(state).classify(scene(THREE)).objects] == [
        (0, 0, 400, 300)
    ]
    with pytest.raises(OwclError, match="judges whole frames"):
        Recognizer(state, whole_frame=False)


def station(things, seed=0):
    """A closer view, as the tiny ViT barely notices a thing on the whole table."""
    return scene(things, seed=seed)[50:210, 50:230]


def test_whole_frames_do_not_teach_their_background(state, object_bundle):
    recognizer = Recognizer(state, model=object_bundle.folder, whole_frame=True)
    recognizer.teach("red", [station({"red": (100, 100)}, seed) for seed in range(1, 7)])
    assert recognizer.classify(station({"red": (104, 100)}, seed=9)).label == "red"
    assert recognizer.classify(station({})).label is None
    assert backgrounds(recognizer)


def test_backgrounds_go_with_an_undo_and_are_erased_by_a_purge(recognizer):
    receipt = recognizer.teach("thing", scene(THREE))
    assert (receipt.samples, receipt.summary) == (1, "taught thing from 1 sample")
    assert len(kept := backgrounds(recognizer)) == 2
    undo = recognizer.undo()
    assert not backgrounds(recognizer)
    recognizer.undo(undo.lesson)
    recognizer.teach("green", scene(THREE), boxes=box_at(*THREE["green"]))
    recognizer.purge("thing")
    assert not dict(recognizer.images(kept))
    assert at(recognizer.classify(scene(THREE)), THREE["green"]).label == "green"


def test_a_purge_erases_the_object_from_the_backgrounds_of_other_lessons(recognizer):
    recognizer.teach("thing", scene(THREE))
    ignored = recognizer.ignore(scene({"blue": (100, 100)}, seed=1))
    assert (
        recognizer.purge(lesson=ignored.lesson).summary
        == "erased 1 sample and 1 background for good"
    )
    assert len(backgrounds(recognizer)) == 1


def test_a_video_that_starts_on_the_bare_table_does_not_teach_it(
    owcl, recognizer, object_bundle, tmp_path
):
    video = save_video(tmp_path / "a.mp4", [scene({})] * 6 + [scene({"red": (170, 120)})] * 6)
    owcl("teach", video, "--label", "red", "--model", object_bundle.folder)
    assert [recognizer.classify(scene(things)).label for things in ({}, THREE)] == [None, "red"]


def test_undo_takes_the_last_lesson_even_if_an_earlier_ones_background_came_later(
    state, object_bundle
):
    recognizer = Recognizer(state, model=object_bundle.folder, whole_frame=True)
    handler = RequestHandler(State(state))
    handler.answer(requests.Teach("red", images=[images.encode(station({"red": (100, 100)}))]))
    handler.answer(requests.Ignore(images=[images.encode(view("blue"))]))
    lesson, frames = handler.unpainted.popleft()
    handler.learn_backgrounds(lesson, painting.painted(frames, handler.embedder))
    assert backgrounds(recognizer)
    assert "ignored" in recognizer.undo().summary


def test_a_new_state_takes_the_mode_of_a_file_that_it_imports(owcl, object_bundle, state, tmp_path):
    teach(
        Recognizer(other := tmp_path / "other", model=object_bundle.folder, whole_frame=True), "red"
    )
    owcl("share", file := tmp_path / "red.owcl", "--state", other)
    owcl("import", file, "--model", object_bundle.folder)
    assert Recognizer(state).classify(scene({"red": (104, 100)}, seed=9)).label == "red"


def test_a_table_that_runs_out_of_the_picture_is_not_the_main_object():
    def main(large):
        boxes, objectness = as_array([large, (180, 130, 220, 170)]), np.array([-2.5, -2.0])
        return proposals.Proposals(scene({}), (0, 0, 400, 300), boxes, objectness, np.eye(2)).main

    assert main((0, 70, 400, 300)) == 1
    assert main((60, 0, 340, 300)) == 0  # a close-up, with its label


def test_a_histogram_tells_hues_apart_better_than_lighting():
    def of(colour, gain=1.0):
        return colours.histogram((view(colour) * gain).astype(np.uint8), box_at(0, 0))

    assert of("red") @ of("red", 0.7) > 0.8
    assert max(of("red") @ of(other) for other in ("green", "blue", "yellow", "pink")) < 0.5


def test_ignoring_objects_does_not_hide_new_ones_on_the_same_surface(
    recognizer, state, object_bundle
):
    """The crops of one camera have much in common, though no two show the same object."""
    manifest, random = object_bundle.manifest, np.random.default_rng(0)
    surface, *objects = np.linalg.qr(random.normal(size=(manifest.embedding_size, 16)))[0].T
    cosine = 1 - 0.25 * (1 - manifest.unrelated_cosine)
    crops = np.sqrt(cosine) * surface + np.sqrt(1 - cosine) * np.array(objects)
    clips = [[requests.View(crop.tolist())] for crop in crops[:10]]
    recognizer._ask(requests.Ignore(clips=clips), replies.Learned)
    verdicts = HeadFileReader(State(state).head).head.classify(crops)
    assert [verdict.status for verdict in verdicts] == ["ignored"] * 10 + ["unknown"] * 5


def test_a_finder_that_fails_on_the_encoders_provider_tries_the_next(object_bundle, monkeypatch):
    def select_precision(bundle, provider, *others):
        if provider == "tensorrt" and bundle.manifest.token_size:
            raise OwclError("no engine could be built")
        return real(bundle, "cpu", *others)

    real = selection.select_precision
    monkeypatch.setattr(selection, "select_precision", select_precision)
    monkeypatch.setattr(cuda, "has_gpu", lambda: True)
    finder = Finder(encoder := Encoder(object_bundle))
    assert (encoder.provider, finder.provider) == ("tensorrt", "cuda")
    assert len(finder.submit(scene(THREE), (0, 0, 400, 300)).result().whole) == 3
