"""The default model on real images. The long tests print the figures in the docs."""

import itertools
import random
import re
import time
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from owcl_calibration.datasets import layouts
from owcl_calibration.evaluation import embedded
from owcl_calibration.evaluation.protocols import FewShotCase
from owcl_calibration.evaluation.trial import Trial
from owcl_stream import Recognizer
from owcl_stream.domain.boxes import as_array, iou
from owcl_stream.domain.examples import Examples
from owcl_stream.head import weighed
from owcl_stream.head.statistics import Statistics
from owcl_stream.perception.crops import crop, cut, region_box
from owcl_stream.perception.encoder import Encoder
from owcl_stream.protocol import requests
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.contradictions import same_object
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.sources import photos, tabletop
from owcl_stream.storage.state import State
from tests.command import Owcl

# The figures below are those of docs/measurements.md. A result may be this much worse, because
# int8 arithmetic differs between processors.
TOLERANCE = 0.01
SETS = ("handheld", "turntable", "cifar100")


@pytest.fixture(scope="module")
def encoder(default_bundle):
    return Encoder(default_bundle)


@pytest.fixture(scope="module")
def load(data, encoder):
    return lambda name: embedded.embed(name, layouts.load(data / name, 0), encoder)[0]


@pytest.fixture(scope="module")
def sets(load):
    return {name: load(name) for name in SETS}


def trials(data, case):
    for draw in range(8):
        (task,) = FewShotCase.of(case, data).draw(data, random.Random(draw))
        yield Trial(data, task, ())


def fit(classes, data, lookup=None):
    return weighed.fit(classes, lookup or data.lookup, Statistics(), data.profile)


def taught(folder, bundle):
    binding.bind(state := State(folder), bundle)
    return RequestHandler(state)


def labels(head, embeddings):
    return np.array([verdict.label or "" for verdict in head.classify(embeddings)])


def blanks(size):
    """Ten each of black, wall, flat colour, noise, wooden table and blurred photograph."""
    rng, (down, across) = np.random.default_rng(0), np.mgrid[:size, :size, :1][:2] / size
    for name in photos.NAMES[:10]:
        shade = 40 * (rng.normal() * down + rng.normal() * across)
        grain = cv2.resize(rng.normal(0, 14, (size // 3, 3)), (size, size))[..., None]
        for image in (
            rng.uniform(0, 15),
            rng.uniform(150, 220) + shade,
            rng.uniform(0, 255, 3),
            rng.normal(128, rng.uniform(20, 80), (size, size, 3)),
            rng.uniform(0.7, 1.3) * np.array([160, 115, 70]) + grain + shade,
            cv2.GaussianBlur(crop(photos.photo(name), size), (0, 0), 14),
        ):
            yield (image + rng.normal(0, 2, (size, size, 3))).clip(0, 255).astype(np.uint8)


def test_the_demo_rejects_learns_and_recognises(default_bundle):
    story = Owcl().run("demo").stdout
    fractions = [int(some) / int(of) for some, of in re.findall(r"(\d+) of (\d+) frames", story)]
    assert len(fractions) == 2
    assert min(fractions) > 0.9
    assert "2 labels took effect" in story
    assert "run --source 0" in story


def test_the_default_model_learns_from_three_frames_and_from_words(default_bundle, tmp_path):
    """The quick check of whole frames, on the photographs that ship with scikit-image."""
    recognizer = Recognizer(tmp_path / "state", model=default_bundle.folder, whole_frame=True)
    shown, described = photos.NAMES[::2], {"motorcycle": "motorcycle", "coffee": "cup of coffee"}
    for name in shown:
        recognizer.teach(name, list(photos.simulated_video(name, 21))[::10])
    for name, text in described.items():
        recognizer.describe(name, text=text)
    for name in photos.NAMES:
        frames = list(photos.simulated_video(name, 31, seed=1))[::10]
        expected = name if name in (*shown, *described) else None
        assert [recognizer.classify(frame).label for frame in frames] == [expected] * 4
    empty = itertools.islice(blanks(default_bundle.manifest.preprocessing.size), 5)
    assert {recognizer.classify(frame).label for frame in empty} == {None}


def test_the_default_finds_and_names_objects_and_still_judges_a_texture(default_bundle, tmp_path):
    recognizer, things = Recognizer(tmp_path / "state"), ("coin", "helmet", "ball")
    recognizer.teach("coin", tabletop.view(things, 0), boxes=tabletop.boxes(things, 0)["coin"])
    recognizer.teach("wall", next(photos.simulated_video("bricks", 1)))
    found = recognizer.classify(tabletop.view(things, 7)).objects
    true = as_array([*tabletop.boxes(things, 7).values()])
    fits = iou(true, as_array([each.box for each in found]))
    assert (fits.shape, fits.max(axis=1).min() > 0.5) == ((3, 3), True)
    assert [found[at].label for at in fits.argmax(axis=1)] == ["coin", None, None]
    assert recognizer.classify(next(photos.simulated_video("bricks", 1, seed=1))).label == "wall"
    assert recognizer.classify(photos.photo("grass")).unknown
    assert recognizer.classify(tabletop.view((), 0)).status == "empty"


@pytest.mark.long
@pytest.mark.timeout(0)
def test_the_default_head_is_ahead_of_the_others_over_the_twelve_cases(data, sets, tmp_path):
    methods = [f"--method={name}" for name in ("weighed", "adapted", "checked", "published")]
    (report,) = Owcl()(
        "eval", *(data / name for name in sets), *methods, "--whole-frame", "--out", tmp_path
    )
    means = {name: figures["open_set_accuracy"] for name, figures in report["mean"].items()}
    print(means)
    assert means["adapted"] >= 0.825 - TOLERANCE
    assert means["weighed"] >= 0.794 - TOLERANCE
    assert means["weighed"] - means["checked"] >= 0.034 - TOLERANCE
    assert means["weighed"] > means["published"]


@pytest.mark.long
@pytest.mark.timeout(0)
def test_blank_frames_are_unknown_without_being_taught(sets, encoder):
    empty = encoder.embed(list(blanks(encoder.size)))
    for name, data in sets.items():
        for case in ("1x1", "1x10", "5x10", "halfx5"):
            heads = (fit(trial.classes, data) for trial in trials(data, case))
            named = np.mean([labels(head, empty) != "" for head in heads])
            print(f"{name}, {case}: {named:.3f} are named")
            # Among 50 classes of small pictures, some look blank.
            bound = 0.1 if (name, case) == ("cifar100", "halfx5") else 0
            assert named <= bound + TOLERANCE


@pytest.mark.long
@pytest.mark.timeout(0)
def test_a_long_video_does_not_outweigh_five_photos(load, encoder):
    """Each other carton is taught from 5 photos beside one from 5 photos, or from 600 frames."""
    data, rng, recalls = load("handheld"), random.Random(0), []
    for big in rng.sample(range(len(data.names)), 3):
        originals = [
            data.pictures[index].image() for index in data.train[data.labels[data.train] == big]
        ]
        frames = {f"{rng.getrandbits(96):024x}": index for index in range(600)}
        video, found = Examples("video", "named", (tuple(frames),)), {}

        def lookup(ids, frames=frames, originals=originals, found=found):
            for id in frames.keys() & ids - found.keys():
                original, index = (
                    originals[frames[id] % len(originals)],
                    frames[id] // len(originals),
                )
                pan = (index % 9 / 50, index // 9 % 9 / 50, 0.8, 0.8)
                (found[id],) = encoder.embed(
                    [crop(cut(original, region_box(original, pan)), encoder.size)]
                )
            return np.stack([found[id] if id in found else data.lookup([id])[0] for id in ids])

        def five(label):
            own = rng.sample(data.train[data.labels[data.train] == label].tolist(), 5)
            return Examples(data.names[label], "named", tuple((data.ids[index],) for index in own))

        for small in set(range(len(data.names))) - {big}:
            few, asked = five(small), data.embeddings[data.test[data.labels[data.test] == small]]
            heads = [fit([few, other], data, lookup) for other in (five(big), video)]
            recalls.append([np.mean(labels(head, asked) == few.name) for head in heads])
    beside_photos, beside_video = np.mean(recalls, axis=0)
    print(f"recall: {beside_photos:.3f} beside photos, {beside_video:.3f} beside a video")
    assert beside_video > beside_photos - 0.05


@pytest.mark.long
@pytest.mark.timeout(0)
def test_confirmed_unknowns_cost_no_accuracy(sets):
    """Five classes are taught. Five more are confirmed unknown, from their training images."""
    for name, data in sets.items():
        truth, found = np.array(data.names)[data.labels[data.test]], []
        for trial in trials(data, "10x10"):
            classes = random.Random(0).sample(trial.classes, 10)
            taught, unknowns = (
                classes[:5],
                sum((examples.sightings for examples in classes[5:]), ()),
            )
            negatives = replace(classes[5], name="", role="unknown", sightings=unknowns)
            known = np.isin(truth, [examples.name for examples in taught])
            for head in (fit(taught, data), fit([*taught, negatives], data)):
                predicted = labels(head, data.embeddings[data.test])
                found.append(
                    (np.mean((predicted == truth)[known]) + np.mean(predicted[~known] == "")) / 2
                )
        without, with_them = np.mean(found[::2]), np.mean(found[1::2])
        print(f"{name}: {without:.3f} without, {with_them:.3f} with")
        assert with_them >= without - TOLERANCE


@pytest.mark.long
@pytest.mark.timeout(0)
@pytest.mark.parametrize("size", [400, 4000])
@pytest.mark.parametrize("role", ["named", "ignored", "unknown"])
def test_old_and_new_photos_of_a_large_class_get_their_answer(
    sets, default_bundle, tmp_path, role, size
):
    """Beside five cartons. Half of the new photos are of those cartons, which is the hard case."""
    things, cartons, handler = sets["cifar100"], sets["handheld"], taught(tmp_path, default_bundle)
    lesson, answer = {
        "named": (partial(requests.Teach, "many"), ("known", "many", False)),
        "ignored": (requests.Ignore, ("ignored", None, False)),
        "unknown": (requests.MarkUnknown, ("unknown", None, False)),
    }[role]

    def fraction_answered(rows):
        verdicts = handler.learner.head.classify(rows)
        return np.mean(
            [(verdict.status, verdict.label, verdict.is_question) == answer for verdict in verdicts]
        )

    new = []
    for label in range(5):
        own = cartons.embeddings[cartons.train[cartons.labels[cartons.train] == label]]
        handler.answer(requests.Teach(cartons.names[label], embeddings=own[2:12].tolist()))
        new += list(own[:2])
    rows = things.embeddings[random.Random(0).sample(things.train.tolist(), size + 210)]
    for start in range(0, size, 400):
        handler.answer(lesson(embeddings=rows[start : start + 400].tolist()))
    answered, seconds = [], []
    for row in [*new, *rows[size : size + 10]]:
        start = time.perf_counter()
        handler.answer(lesson(embeddings=[row.tolist()]))
        seconds.append(time.perf_counter() - start)
        answered.append(fraction_answered(row[None]))
    earliest, unseen = fraction_answered(rows[:100]), fraction_answered(rows[size + 10 :])
    print(
        f"{size} {role}: new {np.mean(answered):.2f}, earliest {earliest:.2f}, "
        f"never seen {unseen:.2f}; a lesson took {np.median(seconds):.2f} s"
    )
    assert (min(answered), earliest >= 0.95) == (1, True)


@pytest.mark.long
@pytest.mark.timeout(0)
def test_a_correction_finds_its_own_object_and_no_look_alike(sets, default_bundle):
    """Every other view of one turn is taught, and four views between those correct it."""
    data = sets["turntable"]
    turns = {}
    for index, picture in enumerate(data.pictures):
        if picture.take[0] == 1:
            turns.setdefault(picture.label, []).append(data.embeddings[index])
    turns, own, others = {name: np.stack(rows) for name, rows in turns.items()}, [], []
    for old, new in itertools.product(turns, repeat=2):
        if old.rstrip("0123456789") == new.rstrip("0123456789"):
            views, samples = turns[new][1::2][:4], turns[old][::2]
            moved = same_object(views, samples, ["one"] * len(samples), default_bundle)
            (own if old == new else others).append(len(moved) / len(samples))
    print(f"moved: {np.mean(own):.3f} of its own samples, {np.mean(others):.3f} of a look-alike's")
    assert np.mean(own) > 0.7
    assert max(others) == 0


@pytest.mark.long
@pytest.mark.timeout(0)
def test_adapting_does_no_harm_with_few_photos(data, sets, tmp_path):
    for case in ("1x1", "5x1", "1x2", "5x2", "1x3", "5x3", "5x5"):
        options = ["--method=weighed", "--method=adapted", "--case", case]
        (report,) = Owcl()(
            "eval",
            *(data / name for name in sets),
            *options,
            "--whole-frame",
            "--out",
            tmp_path / case,
        )
        plain, adapted = (
            report["mean"][method]["open_set_accuracy"] for method in ("weighed", "adapted")
        )
        print(f"{case}: {plain:.3f}, and {adapted:.3f} adapted")
        assert adapted >= plain


@pytest.mark.long
@pytest.mark.timeout(0)
def test_the_turntable_replay_is_as_accurate_as_documented(data, default_bundle):
    (report,) = Owcl()("replay", data / "turntable", "--operator", "auto")
    print(report)
    assert report["mean"] >= 0.62  # seed 0 gives 0.66, and the operator works in real time
    assert report["mean"] > report["compared_with"]["mean"]


def test_real_core50_frames_replay_to_a_report(data, default_bundle):
    (report,) = Owcl()("replay", data / "core50-sample", "--operator", "auto", "--no-compare")
    print(report)
    assert report["known_frames"] + report["unknown_frames"] == 20
    assert report["labels_spent"] > 0
