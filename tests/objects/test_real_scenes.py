"""The default model on real scenes. They print the figures of `docs/measurements.md`."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest

from owcl_stream import Recognizer
from owcl_stream.api.frame_reader import FrameReader
from owcl_stream.domain.boxes import as_array, iou
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.sources import images, photos
from owcl_stream.sources.files import Files
from owcl_stream.storage.head_file import HeadFileReader
from owcl_stream.storage.state import State
from tests.command import Owcl
from tests.objects import films

pytestmark = [pytest.mark.long, pytest.mark.timeout(0)]

# The frames of `tools` that show one kind of tool alone: those to teach, and one that is held out.
ALONE = {
    "cutting_pliers": ([28, 29, 30, 31], 32),
    "hammer": ([0, 1], 2),
    "ratchet": ([3], 4),
    "gun": ([43], 45),
}


def frames_of(data, name):
    folder = data / "scenes" / name
    listed = json.loads((folder / "boxes.json").read_bytes())["frames"]
    return [frame | {"path": folder / frame["file"]} for frame in listed]


def picture(frame):
    return images.decode(frame["path"], frame["file"])


def teach_boxes(recognizer, frames):
    for name in sorted({each["label"] for frame in frames for each in frame["objects"]}):
        own = [(f, each["box"]) for f in frames for each in f["objects"] if each["label"] == name]
        chosen = [own[at] for at in sorted({int((n + 0.5) * len(own) / 10) for n in range(10)})]
        recognizer.teach(name, [picture(f) for f, _ in chosen], boxes=[box for _, box in chosen])


@pytest.mark.parametrize("whole_frame", [False, True])
def test_the_empty_bench_gets_no_name_and_the_tools_do(data, default_bundle, state, whole_frame):
    """The empty benches are frames of one tool, with the median of all frames in its place."""
    frames = frames_of(data, "tools")[:46]
    pictures, benches = list(map(picture, frames)), []
    for at in (20, 32):
        x0, y0, x1, y1 = np.add(frames[at]["objects"][0]["box"], (-8, -8, 8, 8))
        others = np.stack([each[y0:y1, x0:x1] for each in pictures])
        benches.append(bench := pictures[at].copy())
        bench[y0:y1, x0:x1] = np.median(others, axis=0)
    recognizer = Recognizer(state, model=default_bundle.folder, whole_frame=whole_frame)
    for count, (name, (taught, _)) in enumerate(ALONE.items(), 1):
        recognizer.teach(name, [pictures[at] for at in taught])
        if count != 3:
            held_out = {name: pictures[at] for name, (_, at) in list(ALONE.items())[:count]}
            found = {name: recognizer.classify(image).label for name, image in held_out.items()}
            named = [
                o.label for bench in benches for o in recognizer.classify(bench).objects if o.label
            ]
            print(f"{count} taught: {found}; names on the bench: {named}")
            assert not named
            assert found == {name: name for name in held_out}


@pytest.mark.parametrize(
    ("name", "scenes"),
    [("tools", (47, 53, 74, 80)), ("ycbv_clips", (50, 70, 90)), ("lmo", (60, 75, 90))],
)
def test_ids_last_through_films_that_pan_and_zoom(
    data, default_bundle, state, tmp_path, name, scenes
):
    """Only named objects are scored, as the sets do not box everything."""
    frames, recognizer = frames_of(data, name), Recognizer(state, model=default_bundle.folder)
    teach_boxes(recognizer, frames[::20] if name == "ycbv_clips" else frames[: len(frames) // 2])
    head, taught = HeadFileReader(State(state).head).head, {c.name for c in recognizer.classes()}
    reader, totals = (
        FrameReader(PerceptionPipeline(recognizer._embedder.encoder, "objects")),
        Counter(),
    )
    for at in scenes:
        boxes = [each["box"] for each in frames[at]["objects"]]
        is_taught = np.array([each["label"] in taught for each in frames[at]["objects"]])
        film, counts = list(films.film(picture(frames[at]), boxes)), films.Identities()
        photos.write_video(
            video := tmp_path / f"{at}.mp4", (frame for frame, *_ in film), films.FPS
        )
        for (_, moved, is_whole), found in zip(
            film, reader.predictions([Files(video)], head), strict=True
        ):
            is_true = (iou(as_array([o.box for o in found.objects]), moved) >= 0.5).any(axis=1)
            objects = [
                o for o, true in zip(found.objects, is_true, strict=True) if true or o.steady_label
            ]
            counts.add(moved, is_whole & is_taught, objects)
        own = {key: int(getattr(counts, key)) for key in ("kept", "true", "reported", "matched")}
        print(name, at, own)
        totals.update(own)
    idf1 = 2 * totals["kept"] / (totals["true"] + totals["reported"])
    kept = totals["kept"] / totals["matched"]
    print(f"{name}: IDF1 {idf1:.3f}; of the boxes found, {kept:.3f} keep their id")
    assert idf1 >= 0.8


def true_label(sighting, frames):
    """What a sighting's card shows, or None if that is no tool."""
    for frame in frames[sighting.first_frame : sighting.last_frame + 1]:
        boxes = as_array([each["box"] for each in frame["objects"]])
        if (fits := iou(as_array(sighting.box) * (640, 480, 640, 480), boxes)[0]).max() >= 0.5:
            return frame["objects"][fits.argmax()]["label"]
    return None


def test_an_operator_teaches_the_tools_in_four_actions_a_class(
    data, default_bundle, state, tmp_path
):
    """The pipeline watches the first half. Then the operator ignores what keeps coming back.

    In each of three rounds, each tool is named once: by its first card or, if it has none, by
    tapping or drawing a box where it lacks its name. Other cards are left unanswered.
    """
    frames, folder = frames_of(data, "tools"), tmp_path / "frames"
    watched, later = frames[: len(frames) // 2], frames[len(frames) // 2 :: 3]
    folder.mkdir()
    for number, frame in enumerate(watched):
        shutil.copy(frame["path"], folder / f"{number}.jpg")
    Owcl().run("run", "--source", folder, "--state", state, "--no-console", "--no-print")
    recognizer, answers = Recognizer(state), []
    names = sorted({each["label"] for frame in watched for each in frame["objects"]})

    def first_card(name, min_frames=1):
        for group in recognizer.unknowns():
            shown = Counter(true_label(sighting, watched) for sighting in group.sightings)
            if shown.most_common(1)[0][0] == name and group.frames >= min_frames:
                return group.id
        return None

    def first_wrong_box(name):
        showing = [f for f in watched if any(each["label"] == name for each in f["objects"])]
        for frame in showing[answers.count(name) :: 3]:
            true = as_array([each["box"] for each in frame["objects"] if each["label"] == name])
            objects = recognizer.classify(image := picture(frame)).objects
            for box, fits in zip(true, iou(true, as_array([o.box for o in objects])), strict=True):
                fitting = [objects[at] for at in np.flatnonzero(fits >= 0.5)]
                if all(found.label != name for found in fitting):
                    return image, fitting[0].box if fitting else box
        return None

    print(f"{len(recognizer.unknowns())} cards")
    while card := first_card(None, min_frames=len(watched) // 10):
        answers.append(None)
        recognizer.ignore(sightings=card)
    for name in names * 3:
        if card := first_card(name):
            answers.append(name)
            recognizer.teach(name, sightings=card)
        elif tapped := first_wrong_box(name):
            answers.append(name)
            recognizer.teach(name, tapped[0], boxes=[tapped[1]])
    right = total = 0
    for frame in later:
        true = [each for each in frame["objects"] if each["label"] in names]
        named = [each for each in recognizer.classify(picture(frame)).objects if each.label]
        fits = iou(as_array([each["box"] for each in true]), as_array([each.box for each in named]))
        is_same = np.equal.outer(
            np.array([e["label"] for e in true], object), np.array([e.label for e in named], object)
        )
        right, total = (
            right + ((fits >= 0.5) & is_same).any(axis=1).sum(),
            total + len(true) + len(named),
        )
    f1, left = 2 * right / total, len(recognizer.unknowns())
    print(f"{len(answers)} actions: {Counter(answers)}; {left} cards left; F1 {f1:.3f}")
    assert set(names) <= set(answers)
    assert len(answers) <= 4 * len(names)
    assert f1 >= 0.68  # within 0.1 of the aim for ten boxes a class


def thinned(data, out):
    """Every second image, of the first 16 cartons and of three objects in each category."""
    cartons = sorted(path.name for path in (data / "handheld" / "train").iterdir())[:16]
    folders = [f"handheld/{split}/{name}" for split in ("train", "test") for name in cartons]
    folders += [f"turntable/s{s}/o{n + 1}" for s in (1, 2, 3) for n in range(40) if n % 5 < 3]
    for folder in folders:
        (out / folder).mkdir(parents=True)
        for file in sorted((data / folder).iterdir())[::2]:
            shutil.copy(file, out / folder)
    shutil.copy(data / "turntable" / "labels.txt", out / "turntable")
    return out / "handheld", out / "turntable"


def test_main_objects_are_named_as_well_as_whole_photos(data, default_bundle, tmp_path):
    """`cifar100`, the third set of the twelve cases, is too small to search."""
    sets, means = thinned(data, tmp_path), []
    for mode in ([], ["--whole-frame"]):
        (report,) = Owcl()("eval", *sets, "--method=weighed", *mode, "--out", tmp_path / "report")
        cases = [each["methods"]["weighed"]["overall"] for each in report["results"]]
        means.append(
            np.reshape([case["open_set_accuracy"]["mean"] for case in cases], (2, 4)).mean(axis=1)
        )
        print(mode, means[-1].round(3))
    assert (means[0] - means[1]).sum() / 3 >= -0.01
