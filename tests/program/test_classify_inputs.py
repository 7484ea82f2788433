"""What `Recognizer.classify` takes, and which images share a history."""

import numpy as np
import pytest

from owcl_stream import OwclError, Recognizer
from owcl_stream.sources import images
from tests.things import box_at, save, scene, view, views


@pytest.fixture(scope="module")
def taught(bundle, tmp_path_factory):
    recognizer = Recognizer(tmp_path_factory.mktemp("inputs"), model=bundle.folder)
    recognizer.teach("red", views("red"))
    recognizer.teach("green", views("green"))
    return recognizer


def test_a_path_bytes_and_batches_give_the_same_verdicts_as_arrays(taught, tmp_path):
    red, green = view("red", 50), view("green", 50)
    path = save(tmp_path / "猫 1.png", red)
    score = taught.classify(red).score
    for image in (path, str(path), path.read_bytes(), bytearray(path.read_bytes())):
        assert taught.classify(image).score == pytest.approx(score, abs=1e-4)
    assert taught.classify(path).file == str(path)
    with path.open("rb") as file:
        assert taught.classify(file).score == pytest.approx(score, abs=1e-4)
    mixed = [path, images.encode(green), green]
    for batch in (mixed, iter(mixed), np.stack([red, green, green])):
        assert [each.label for each in taught.classify(batch)] == ["red", "green", "green"]
    assert taught.classify([]) == []


def test_teach_takes_the_paths_that_classify_does(recognizer, tmp_path):
    paths = [save(tmp_path / f"{number}.png", each) for number, each in enumerate(views("red"))]
    assert recognizer.teach("red", str(paths[0])).samples == 1
    assert recognizer.teach("red", paths[1:]).samples == 5
    assert recognizer.classify(paths[0]).label == "red"


def test_a_batch_takes_boxes_for_each_image(taught):
    picture = scene({"red": (20, 30), "green": (200, 100)})
    boxes = [[box_at(20, 30)], [box_at(200, 100), box_at(20, 30)], []]
    found = [each.objects for each in taught.classify([picture] * 3, boxes)]
    assert [[each.nearest for each in objects] for objects in found] == [
        ["red"],
        ["green", "red"],
        [],
    ]


def test_interleaved_streams_keep_their_own_sightings_and_events(taught):
    seen = [
        taught.classify(view(name, 60), stream=f"{name} camera")
        for _ in range(3)
        for name in ("red", "green")
    ]
    assert [(each.source, each.frame) for each in seen[::2]] == [
        ("red camera", n) for n in range(3)
    ]
    assert len({each.sighting for each in seen}) == 2
    assert [[event.kind for event in each.events] for each in seen[1::2]] == [["appeared"], [], []]
    taught.classify([view("blue")])
    assert taught.classify([view("red", 60)], stream="red camera")[0].sighting == seen[0].sighting


def test_files_and_batches_are_judged_alone_but_a_cameras_arrays_are_tracked(taught):
    picture = view("red", 70)
    first = taught.classify(picture)
    alone = [*taught.classify([picture] * 2), taught.classify(images.encode(picture))]
    assert len({each.sighting for each in [first, *alone]}) == 4
    assert taught.classify(picture).sighting == first.sighting


def test_an_unrelated_picture_never_gets_the_steady_label_of_the_one_before(bundle, state):
    """The tracker takes these look-alikes for one object, as a named stream shows."""
    box, bottle = view("red", 1), view("red", 2)
    recognizer = Recognizer(state, model=bundle.folder)
    recognizer.teach("box", box)
    recognizer.teach("bottle", bottle)

    def last(**options):
        return [recognizer.classify(image, **options) for image in (box, box, box, bottle)][-1]

    in_a_stream, by_default = last(stream="camera"), last()
    assert in_a_stream.label == by_default.label == "bottle"
    assert (in_a_stream.steady_label, by_default.steady_label) == ("box", "bottle")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.jpg"], "absent.jpg does not exist"),
        ([__file__], "it is not an image"),
        ([[view("red"), b"text"]], "image 2 cannot be read"),
        ([[view("red")] * 2, [[box_at(0, 0)]]], "one list of `boxes` for each image"),
        ([[view("red")], [box_at(0, 0)]], "0 is not a box"),
        ([view("red"), 7], "7 is not a list of boxes"),
        ([None], "uint8"),
    ],
)
def test_bad_input_is_named(taught, arguments, cause):
    with pytest.raises(OwclError, match=cause):
        taught.classify(*arguments)


def test_a_streams_frames_of_16_bits_share_their_brightness(taught):
    """Alone, the dim frame is taken for one of 8 bits. After a frame of 10 bits, it is dim."""
    dim = view("red").astype(np.uint16)
    bright, in_the_stream = taught.classify([4 * dim, dim], stream="ten bits")
    (alone,) = taught.classify([dim])
    assert alone.score == pytest.approx(bright.score, abs=0.01)
    assert in_the_stream.score < bright.score - 1
