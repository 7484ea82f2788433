"""Moving a state to another bundle.

New embeddings are collected in the staging table `shelf`, which no head reads. One transaction
then swaps them with those in use, which are kept for migrating back. Ids do not change.
"""

import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import cache, partial

import msgspec
from filelock import Timeout

from owcl_stream.domain.arrays import Floats, Image
from owcl_stream.domain.embeddings import as_blob, as_embedding, checked
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.lessons import is_description
from owcl_stream.perception.crops import crop
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.text_encoder import TextEncoder
from owcl_stream.sources import images
from owcl_stream.storage.state import State
from owcl_stream.storage.store import Setup, Store, required_setup

Track = Callable[[Sequence[list[str]]], Iterable[list[str]]]  # shows progress through the batches

_BATCH = 32


class Migrated(msgspec.Struct, frozen=True):
    bundle: str
    previous_bundle: str
    samples: int
    set_aside: int  # those with no image to embed, and descriptions if there is no text encoder


def migrate(
    state: State, encoder: Encoder, fit_head: Callable[[State], None], track: Track = iter
) -> Migrated:
    state.check_exists()
    if not state.is_running():
        with suppress(Timeout), state.store_lock().acquire(timeout=5):
            with closing(Store(state.store)) as store:
                migrated = _migrate(state, store, encoder, track)
            fit_head(state)
            return migrated
    raise OwclError(
        f"a pipeline or another program is using {state.folder}", "stop it first", "in_use"
    )


def _migrate(state: State, store: Store, encoder: Encoder, track: Track) -> Migrated:
    store.upgrade()
    old = required_setup(state.store)
    new = old.changed(encoder.bundle)
    if new.manifest.fingerprint == old.manifest.fingerprint:
        store.set_setup(new)
    else:
        _embed_all(store, encoder, track)
        _swap(store, old, new)
    ((samples,),), set_aside = store.run("SELECT count(*) FROM samples"), len(store.set_aside())
    return Migrated(new.bundle_folder, old.bundle_folder, samples - set_aside, set_aside)


def _embed_all(store: Store, encoder: Encoder, track: Track) -> None:
    """Embed the samples and the inbox's views, except those that an earlier try has done."""
    manifest, text_encoder = encoder.bundle.manifest, cache(partial(TextEncoder.of, encoder.bundle))
    fingerprint = manifest.fingerprint
    for id, blob in store.run("SELECT id, embedding FROM shelf WHERE fingerprint = ?", fingerprint):
        try:  # another robot's could not be checked while its bundle was not here
            checked(as_embedding(blob), manifest.embedding_size)
        except OwclError:
            store.run("DELETE FROM shelf WHERE id = ? AND fingerprint = ?", id, fingerprint)
    missing = "SELECT id FROM samples UNION SELECT id FROM views EXCEPT SELECT id FROM shelf"
    ids = [id for (id,) in store.run(f"{missing} WHERE fingerprint = ?", fingerprint)]
    for batch in track([ids[at : at + _BATCH] for at in range(0, len(ids), _BATCH)]):
        crops: dict[str, Image] = {}
        found: dict[str, Floats] = {}
        for sample in filter(None, map(store.sample, batch)):
            if is_description(sample.id) and sample.file and manifest.text:
                found[sample.id] = text_encoder().embed(sample.file, manifest.embedding_size)
            with suppress(OwclError):  # it has no image, or an unreadable one
                image = images.decode(io.BytesIO(sample.image or b""), sample.id)
                crops[sample.id] = crop(image, encoder.size)
        if crops:
            found.update(zip(crops, encoder.embed(list(crops.values())), strict=True))
        with store.transaction():
            for id, embedding in found.items():
                store.run("INSERT INTO shelf VALUES (?, ?, ?)", id, fingerprint, as_blob(embedding))


def _swap(store: Store, old: Setup, new: Setup) -> None:
    """Put the new embeddings in use. A sighting with a view that has none is deleted."""
    leaving, coming = old.manifest.fingerprint, new.manifest.fingerprint
    with store.transaction():
        in_use = "SELECT id, ?, embedding FROM samples WHERE length(embedding)"
        store.run(f"REPLACE INTO shelf {in_use}", leaving)
        first = "UPDATE samples SET taught_by = ? WHERE taught_by IS NULL AND length(embedding)"
        store.run(first, leaving)
        for table in ("samples", "views"):
            other = f"SELECT embedding FROM shelf WHERE id = {table}.id AND fingerprint = ?"
            store.run(f"UPDATE {table} SET embedding = coalesce(({other}), x'')", coming)
        store.run("DELETE FROM shelf WHERE fingerprint = ?", coming)
        unembedded = "SELECT sighting FROM views WHERE NOT length(embedding)"
        store.run(f"DELETE FROM sightings WHERE id IN ({unembedded})")
        store.set_setup(new)
        store.prune_other_embeddings()
    store.truncate_log()
