import sqlite3
import time
import zipfile
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from owcl_stream import OwclError, Recognizer
from owcl_stream.protocol import codec, requests
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.services.learner.learner import fit_head
from owcl_stream.sources.images import encode
from owcl_stream.storage import backup, record_store
from owcl_stream.storage.state import State
from tests.learner.test_listings import rows
from tests.things import view

MUG, PEN, STRANGER = 0, 1, 2


def picture(id, number=0, size=600):
    """Bytes that stand for a JPEG, and that can be searched for on the disk."""
    return f"<{id} {number}>".encode().ljust(size, b".")


def named(id, label, embeddings, ago=10, size=600, **fields):
    views = [requests.View(row, picture(id, at, size)) for at, row in enumerate(embeddings)]
    end = time.time() - ago
    sighting = requests.Sighting(id, "bench", 0, 9, 10, end - 5, end, True, views)
    verdict = {"status": "known" if label else "unknown", "label": label, "confidence": 0.95}
    scene = {"scene": picture(id, "scene"), "box": (0.1, 0.2, 0.3, 0.4)}
    return replace(sighting, **{"needs_a_label": False} | verdict | scene | fields)


def seen(handler, **filters):
    return handler.answer(requests.ListSeen(**filters)).sightings


def ids(handler, **filters):
    return [each.id for each in seen(handler, **filters)]


def save(handler):
    handler.learner.record.save_all(handler.learner.setup.retention)


def keep(handler, **limits):
    handler.learner.store.set_setup(replace(handler.learner.setup, **limits))
    handler.learner.catch_up()


def on_disk(folder, id):
    files = filter(lambda path: path.is_file(), folder.rglob("*"))
    return any(f"<{id} ".encode() in path.read_bytes() for path in files)


@pytest.fixture
def handler(state, bundle):
    binding.bind(State(state), bundle)
    handler = RequestHandler(State(state))
    handler.answer(requests.Teach("mug", embeddings=rows(MUG, 12)))
    handler.answer(requests.Teach("pen", embeddings=rows(PEN, 12)))
    return handler


@pytest.fixture
def clock(handler, monkeypatch):
    """Call it to let seconds pass for the record's store, with the learner's loop running."""
    now = [time.monotonic()]
    monkeypatch.setattr(record_store, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def advance(seconds):
        now[0] += seconds
        while handler.learner.record.maintain(handler.learner.setup.retention):
            pass

    advance(0)
    return advance


@pytest.fixture(params=["buffered", "saved", "half saved"])
def day(handler, request):
    handler.put(named("mug1", "mug", rows(MUG, 3, 1), ago=300, zones=["shelf", 'a "bin"']))
    handler.put(named("pen1", "pen", rows(PEN, 3, 1), ago=200, source="door"))
    if request.param == "half saved":
        save(handler)
    handler.put(named("odd", "mug", rows(STRANGER, 3, 1), ago=100))
    handler.put(named("what", None, rows(5, 12), ago=50, needs_a_label=True))
    if request.param == "saved":
        save(handler)
    return handler


def test_filters_and_pages(day):
    now = time.time()
    assert ids(day) == ["what", "odd", "pen1", "mug1"]
    assert ids(day, label=" MUG") == ["odd", "mug1"]
    assert ids(day, status="unknown") == ["what"]
    assert ids(day, source="door") == ["pen1"]
    assert (ids(day, zone='a "bin"'), ids(day, zone=",")) == (["mug1"], [])
    assert ids(day, since=now - 202, until=now - 103) == ["odd", "pen1"]  # in view at the edges
    assert ids(day, label="mug", source="door") == ids(day, label="x' OR 1 --") == []
    assert ids(day, ids=["mug1", "gone"]) == ["mug1"]
    first = day.answer(requests.ListSeen(limit=2))
    day.put(named("later", "pen", rows(PEN, 1, 2), ago=0))
    second = day.answer(requests.ListSeen(limit=2, cursor=first.cursor))
    assert ([each.id for each in second.sightings], second.cursor) == (["pen1", "mug1"], None)
    with pytest.raises(OwclError, match="cursor"):
        seen(day, cursor="x")


def test_a_sighting_has_its_views_and_its_scene(day):
    (unknown,), (mug,) = seen(day, status="unknown"), seen(day, zone="shelf")
    assert (len(unknown.views), mug.box, mug.confidence) == (8, (0.1, 0.2, 0.3, 0.4), 0.95)
    images = day.answer(requests.GetImages([*mug.views, mug.scene])).images
    assert set(images.values()) == {picture("mug1", at) for at in (0, 1, 2, "scene")}


def precision(handler):
    classes = handler.answer(requests.ListClasses()).classes
    return {info.name: (info.precision, info.reviewed) for info in classes if info.reviewed}


def test_an_answer_is_a_lesson_and_gives_precision_until_it_is_undone(day):
    day.answer(requests.Teach("mug", sightings=["mug1"]))
    receipt = day.answer(requests.Teach("jug", sightings=["odd"]))
    assert day.learner.head.classify(np.float32(rows(STRANGER, 1, 7)))[0].label == "jug"
    assert [(each.label, each.answer) for each in seen(day, called="mug")] == [
        ("jug", "corrected"),
        ("mug", "confirmed"),
    ]
    assert (ids(day, label="mug"), ids(day, label="jug")) == (["mug1"], ["odd"])
    day.answer(requests.Rename("mug", "cup"))
    assert (precision(day), ids(day, called="cup")) == ({"cup": (0.5, 2)}, ["odd", "mug1"])
    day.answer(requests.Undo(receipt.lesson))
    assert (precision(day), ids(day, label="cup")) == ({"cup": (1.0, 1)}, ["odd", "mug1"])


def test_a_second_answer_is_refused_from_a_listing_and_otherwise_replaces_the_first(day):
    (odd,) = seen(day, ids=["odd"])
    day.answer(requests.MarkUnknown(recorded=["odd"], views=odd.views))
    for stale in (
        requests.Teach("jug", recorded=["odd"], views=odd.views),
        requests.Dismiss(recorded=["odd"]),
    ):
        with pytest.raises(OwclError, match="answered already, as unknown"):
            day.answer(stale)
    day.answer(requests.Teach("mug", recorded=["odd"]))
    assert (seen(day, ids=["odd"])[0].answer, precision(day)) == ("confirmed", {"mug": (1.0, 1)})


def test_the_inboxs_answers_show_and_what_it_dismissed_can_still_be_named(day):
    day.answer(requests.Dismiss(["what"]))
    assert seen(day, ids=["what"])[0].answer == "dismissed"
    day.answer(requests.Teach("hat", sightings=["what"]))
    assert ids(day, label="hat") == ["what"]


def test_a_sighting_in_view_keeps_the_name_that_was_corrected(handler):
    sighting = named("odd", "mug", rows(STRANGER, 3), ended=False)
    handler.put(sighting)
    handler.answer(requests.Teach("jug", sightings=["odd"]))
    handler.put(replace(sighting, label="jug"))
    (found,) = seen(handler, called="mug")
    assert (found.label, found.ended, precision(handler)) == ("jug", False, {"mug": (0.0, 1)})


def test_a_sighting_that_ends_just_after_a_rename_follows_it_and_is_purged(handler):
    handler.put(sighting := named("lost", "mug", rows(STRANGER, 3, 1), ended=False))
    handler.answer(requests.Rename("mug", "cup"))
    handler.put(replace(sighting, ended=True))  # it was out of view, and had no further vote
    assert ids(handler, label="cup") == ["lost"]
    handler.answer(requests.Purge("cup"))
    assert ids(handler) == []


def test_a_taught_sighting_keeps_its_scene_for_export_until_a_purge(day):
    day.answer(requests.Teach("jug", sightings=["odd", "what"]))
    scenes = day.answer(requests.GetContents()).scenes.values()
    day.learner.record.erase_all()
    images = day.answer(requests.GetImages([scene.image for scene in scenes])).images
    assert set(images.values()) == {picture("odd", "scene"), picture("what", "scene")}
    day.answer(requests.Purge("pen"))
    assert day.answer(requests.GetContents()).scenes == {}


def look_alike(seed):
    """Views that the head takes for the mug with confidence."""
    shift = 0.3 * np.array(rows(STRANGER, 1, noise=0))
    return (np.array(rows(MUG, 3, seed, noise=0.03)) + shift).tolist()


def review(handler, limit=None):
    found = handler.answer(requests.ListToReview(limit)).sightings
    return [(each.id[:4], each.reason, each.similar) for each in found]


def test_the_review_finds_a_confident_look_alike_once_and_a_doubtful_name(handler):
    def put(id, embeddings):
        verdicts = handler.learner.head.classify(np.float32(embeddings))
        assert {verdict.label for verdict in verdicts} == {"mug"}
        confidence = np.mean([verdict.confidence for verdict in verdicts])
        handler.put(named(id, "mug", embeddings, confidence=float(confidence)))
        return confidence

    for number, row in enumerate(rows(MUG, 12)):
        put(f"same{number}", [row])
    assert min(put(f"twin{seed}", look_alike(seed)) for seed in (1, 2, 3)) > 0.8
    assert review(handler) == [("twin", "own_cluster", 2)]
    handler.put(named("weak", "pen", rows(PEN, 3, 1, noise=1.2), confidence=0.6))
    assert review(handler) == [("weak", "doubtful", 0), ("twin", "own_cluster", 2)]
    handler.answer(requests.Teach("twin", sightings=["twin1"]))
    handler.answer(requests.Dismiss(["weak"]))
    assert review(handler) == []


def test_the_review_asks_five_a_day_also_of_what_waits_in_the_inbox(handler):
    handler.put(named("both", "pen", rows(20, 3), confidence=0.1, needs_a_label=True))
    for thing in range(8):
        handler.put(named(f"odd{thing}", "pen", rows(10 + thing, 3), confidence=0.6))
    today = review(handler)
    assert (len(today), today[0][0]) == (5, "both")
    for id, *_ in today[:2]:
        handler.answer(requests.Dismiss([id]))
    assert (review(handler), len(review(handler, 50))) == (today[2:], 7)


def test_a_still_thing_is_written_once_and_then_only_its_time_every_ten_minutes(
    handler, clock, state
):
    still, versions = named("still", "mug", rows(MUG, 3), ended=False), []
    for step in range(180):
        handler.put(replace(still, last_seen=still.last_seen + step))
        clock(10)
        seen(handler)
        versions.append(State(state).record.read_bytes() if State(state).record.exists() else None)
    assert len(set(versions) - {None}) == 4
    (found,) = seen(RequestHandler(State(state)))  # as after a power cut
    assert (found.ended, len(found.views)) == (True, 3)


def test_ended_sightings_are_written_together(handler, clock, state):
    for number in range(50):
        handler.put(named(f"s{number}", "mug", rows(MUG, 1, number)))
        clock(1)
    assert not State(state).record.exists()
    clock(10)
    assert len(seen(RequestHandler(State(state)))) == 50


def test_the_oldest_pictures_go_first_and_the_file_stays_within_its_size(handler, clock, state):
    keep(handler, keep_mb=2)
    for number in range(120):
        handler.put(named(f"s{number}", "mug", rows(MUG, 3, number), 1000 - number, size=20_000))
        clock(3600)
        assert State(state).record.stat().st_size <= 2e6
    found = seen(handler, limit=500)
    assert (len(found), bool(found[0].views), found[-1].views) == (120, True, [])
    assert not on_disk(state, "s0")
    with pytest.raises(OwclError, match="no longer kept"):
        handler.answer(requests.Teach("mug", sightings=["s0"]))
    keep(handler, keep_mb=1)
    clock(600)
    assert 5e5 < State(state).record.stat().st_size <= 1e6


def test_a_busy_day_writes_one_view_of_each_and_keeps_the_latest_rows(handler, clock):
    keep(handler, keep_mb=1)
    for number in range(1100):
        handler.put(named(f"s{number}", "mug", rows(MUG, 2, number), 2000 - number))
        clock(0)
    save(handler)
    assert (len(seen(handler)[0].views), seen(handler)[0].scene) == (1, None)
    assert ids(handler, ids=["s99", "s100"]) == ["s100"]


def test_old_sightings_are_deleted_and_the_record_can_be_turned_off(handler, clock, state):
    handler.put(named("old", "mug", rows(MUG, 1), ago=29 * 86400))
    handler.put(named("new", "mug", rows(MUG, 1, 1)))
    clock(600)
    assert ids(handler) == ["new", "old"]
    keep(handler, keep_days=7)
    assert ids(handler) == ["new"]
    clock(600)
    assert (on_disk(state, "old"), on_disk(state, "new")) == (False, True)
    keep(handler, keep_days=0)
    handler.put(named("newer", "mug", rows(MUG, 1, 2)))
    clock(600)
    assert not (State(state).record.exists() or handler.answer(requests.ListSeen()).is_recording)


def test_a_purge_erases_the_class_what_resembles_it_and_every_scene(day, state):
    day.put(named("missed", None, rows(MUG, 3, 2)))
    in_view = named("now", "mug", rows(MUG, 3, 3), ended=False)
    day.put(in_view)
    day.answer(requests.Purge("mug"))
    day.put(replace(in_view, status="unknown", label=None, ended=True))  # with its early views
    save(day)
    left = {each.id: len(each.views) for each in seen(day)}
    assert left == {"now": 0, "missed": 0, "what": 8, "pen1": 3}
    assert not any(each.scene for each in seen(day))
    assert [id for id in ("mug1", "odd", "missed", "now", "pen1") if on_disk(state, id)] == ["pen1"]


def test_the_record_is_in_no_backup_fleet_or_shared_file_and_a_purge_follows_a_restore(
    handler, state, tmp_path
):
    handler.put(named("mug1", "mug", rows(MUG, 3, 1)))
    handler.put(named("pen1", "pen", rows(PEN, 3, 1)))
    save(handler)
    handler.answer(requests.Dismiss(["pen1"]))
    views = [view for each in seen(handler) for view in each.views]
    for request in (requests.GetLog(), requests.GetContents(), requests.GetSamples(views)):
        sent = codec.encode(handler.answer(request))
        assert not any(text.encode() in sent for text in ("mug1", "pen1", *views))
    backup.back_up(State(state), file := tmp_path / "backup.zip")
    assert b"mug1" not in zipfile.ZipFile(file).read("store.sqlite")
    handler.learner.store.close()
    backup.restore(State(state), file, fit_head, may_replace=True)
    restored = RequestHandler(State(state))
    assert (seen(restored), on_disk(state, "mug1")) == ([], True)
    restored.answer(requests.Purge("mug"))
    assert (on_disk(state, "mug1"), on_disk(state, "pen1")) == (False, True)


def test_a_damaged_record_stops_no_lesson_or_purge_and_a_newer_one_is_kept(handler, state):
    def damage():
        handler.put(named("mug1", "mug", rows(MUG, 3, 1)))
        save(handler)
        file.write_bytes(b"x" * 100 + file.read_bytes()[100:])

    file = State(state).record
    damage()
    with pytest.raises(OwclError, match="starts anew"):
        seen(handler)
    assert seen(handler) == []
    damage()
    handler.put(named("what", None, rows(5, 3), needs_a_label=True))
    handler.answer(requests.Teach("hat", sightings=["what"]))
    damage()
    handler.answer(requests.Purge("mug"))
    assert not on_disk(state, "mug1")
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(OwclError, match="newer format"):
        seen(handler)
    assert file.exists()


def test_search_by_words_where_the_bundle_has_a_text_encoder(handler, tmp_path, word_bundle):
    with pytest.raises(OwclError, match="text encoder"):
        seen(handler, text="red")
    recognizer = Recognizer(tmp_path / "words", model=word_bundle.folder)
    words = RequestHandler(State(tmp_path / "words"))
    for colour in ("red", "green", "blue"):
        (clip,) = words.embedder.embed_pictures([encode(view(colour))]).clips
        words.put(named(colour, None, [clip[0].embedding]))
    save(words)
    assert [recognizer.seen(text=text)[0].id for text in ("green", "red")] == ["green", "red"]
    first = words.answer(requests.ListSeen(text="blue", limit=1))
    assert sorted(ids(words, text="blue", cursor=first.cursor)) == ["green", "red"]
