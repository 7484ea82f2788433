"""Objects through real processes: a camera, the control socket, the inbox and the commands."""

import json
import math

import msgpack
import pytest
import zmq

from owcl_stream import Recognizer
from owcl_stream.protocol import replies, requests
from owcl_stream.sources import images
from tests import servers
from tests.command import eventually
from tests.objects.test_photos import THREE, at
from tests.things import box_at, save, scene


@pytest.fixture
def table(owcl, object_bundle, client):
    """The things in front of a running pipeline's camera. A test may change them."""
    things = dict(THREE)
    with servers.serving(servers.camera(lambda: scene(things) if things else None)) as address:
        options = "--source", address, "--model", object_bundle.folder, "--zone", "bin=0,0,0.3,0.5"
        with owcl.running("run", "--no-console", *options):
            eventually(lambda: len(client.unknowns()) == 3)
            yield things
        things.clear()


def verdicts(client):
    prediction = client.latest(stale_after_s=5)
    return [
        at(prediction, corner).steady_label or at(prediction, corner).steady_status
        for corner in THREE.values()
    ]


def test_one_object_is_named_from_the_inbox_and_one_command_ignores_the_rest(
    owcl, object_bundle, client, table
):
    green = at(latest := client.latest(stale_after_s=5), THREE["green"])
    assert green.zones == ["bin"]
    (sighting,) = [
        s for group in client.unknowns() for s in group.sightings if s.id == green.sighting
    ]
    assert sighting.box == pytest.approx((0.05, 0.1, 0.21, 0.313), abs=0.02)
    assert dict(client.images(sighting.id))
    client.teach("leaf", sightings=sighting.id)
    eventually(lambda: verdicts(client) == ["unknown", "leaf", "unknown"])
    owcl("ignore", "--source", latest.source, "--model", object_bundle.folder)
    eventually(lambda: verdicts(client) == ["ignored", "leaf", "ignored"] and not client.unknowns())
    client.undo()
    assert len(client.unknowns()) == 2


def test_a_purge_erases_the_scenes_in_which_the_object_may_be(client, table):
    first, *others = (group.sightings[0].id for group in client.unknowns())
    client.teach("secret", sightings=first)
    table.clear()
    table["yellow"] = 90, 220
    eventually(
        lambda: all(s.ended for g in client.unknowns() for s in g.sightings if s.id in others)
    )
    assert len(dict(client.images(others))) == 2
    client.purge("secret")
    assert not dict(client.images(others))


def test_a_drawn_box_is_followed_and_can_be_named(client, table):
    source = client.latest(stale_after_s=5).source
    added = client._send("control", requests.AddObject(source, box_at(60, 200)), replies.Added)
    capture = requests.Capture(source, -math.inf, added.captured_at, added.sighting, keep=True)
    recording = client._send("control", capture, replies.Recording)
    client._ask(requests.Teach("stain", recording=recording.id), replies.Learned)
    eventually(lambda: at(client.latest(stale_after_s=5), (60, 200)).label == "stain")
    assert verdicts(client) == ["unknown"] * 3


def test_pushed_boxes_take_the_place_of_the_finder(owcl, client, tmp_path_factory):
    address = f"ipc://{tmp_path_factory.mktemp('p')}/frames"
    boxes = [box_at(*THREE["red"]), (390, 250, 450, 350), (500, 0, 600, 50)]
    message = msgpack.packb({"image": images.encode(scene(THREE)), "boxes": boxes})
    with zmq.Context() as context, context.socket(zmq.PUSH) as sender:
        sender.linger = 0
        sender.connect(address)
        with owcl.running("run", "--no-console", "--source", address):
            found = eventually(lambda: sender.send(message) or client.latest().objects)
    assert [each.box for each in found] == [boxes[0], (390, 250, 400, 300)]


def test_teach_reads_the_boxes_of_a_data_set_and_classify_lists_objects(
    owcl, object_bundle, state, tmp_path
):
    names, folder = ["red", "green"], tmp_path / "set" / "train"
    files = [save(folder / f"{seed}.png", scene(THREE, seed=seed)) for seed in range(1, 5)]
    coco = {
        "categories": [{"id": id, "name": name} for id, name in enumerate(names)],
        "images": [{"id": id, "file_name": file.name} for id, file in enumerate(files)],
        "annotations": [
            {"image_id": image, "category_id": id, "bbox": [*THREE[name], 64, 64]}
            for image in range(4)
            for id, name in enumerate(names)
        ],
    }
    (folder / "_annotations.coco.json").write_text(json.dumps(coco))
    model = "--model", object_bundle.folder
    (receipt,) = owcl("teach", folder.parent, *model)
    assert (receipt["summary"], len(receipt["objects"])) == ("taught 2 classes from 8 samples", 8)
    photo = save(tmp_path / "photo.png", scene(THREE))
    first, second = owcl("classify", photo, photo, *model)
    assert first["label"] == "red"
    assert {each["label"] for each in first["objects"]} == {"red", "green", None}
    assert first["sighting"] != second["sighting"]
    assert "finds objects" in owcl.refuses("classify", photo, "--whole-frame", *model)
    Recognizer(state).undo()
    assert not Recognizer(state).classes()
