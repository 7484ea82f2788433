"""The frames that taught samples came from, which are kept for exporting a data set."""

import hashlib

import msgspec

from owcl_stream.domain.boxes import Box
from owcl_stream.protocol.replies import SampleScene
from owcl_stream.storage.store import Store, as_json


def scene_id(image: bytes) -> str:
    return "scene-" + hashlib.sha256(image).hexdigest()[:24]


def add(store: Store, sample: str, image: bytes, box: Box) -> None:
    """Keep a sample's scene, unless it has one. Call it within a transaction."""
    if not store.run("SELECT 1 FROM sample_scenes WHERE sample = ?", sample):
        scene = SampleScene(scene_id(image), box)
        store.run("INSERT OR IGNORE INTO frames VALUES (?, ?)", scene.image, image)
        store.run("INSERT INTO sample_scenes VALUES (?, ?)", sample, as_json(scene))


def by_sample(store: Store) -> dict[str, SampleScene]:
    rows = store.run("SELECT sample, json FROM sample_scenes")
    return {sample: msgspec.json.decode(text, type=SampleScene) for sample, text in rows}


def image(store: Store, id: str) -> bytes | None:
    found = store.run("SELECT image FROM frames WHERE id = ?", id)
    return found[0][0] if found else None


def erase(store: Store) -> None:
    """Delete them all, as any may show a purged object. Call it within a transaction."""
    store.run("DELETE FROM sample_scenes")
    store.run("DELETE FROM frames")
