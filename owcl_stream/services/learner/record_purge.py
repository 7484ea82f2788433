"""What a purge erases from the record."""

import logging
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.lessons import is_background, is_description
from owcl_stream.head.neighbours import exact, nearest, sketch
from owcl_stream.services.learner.learner import Learner
from owcl_stream.services.learner.namings import Namings
from owcl_stream.storage import record_answers
from owcl_stream.storage.record_tables import RecordFilter, RecordTables

log = logging.getLogger(__name__)


def erase(samples: Sequence[str], classes: Collection[str], learner: Learner) -> None:
    """Call it before the samples are erased. `classes` are the ids of those that go wholly.

    It erases the sightings that hold a sample, or that are of such a class; the pictures
    of any other that resembles a sample; and every scene.
    """
    try:
        learner.record.erase(*_plan(samples, classes, learner))
    except OwclError as error:
        if error.code == "newer_format":
            raise
        learner.record.erase_all()  # which needs neither a sound file nor free space
        log.warning("the purge has deleted the whole record, because %s", error.cause)


def _plan(
    samples: Sequence[str], classes: Collection[str], learner: Learner
) -> tuple[list[str], list[str]]:
    namings = Namings(learner.label_state, record_answers.read(learner.store))
    sightings, pictures = set[str](), set[str]()
    with learner.record.reading() as reader:
        for tables in reader.tables:
            sightings.update(tables.holding(samples))
            names = namings.filter(tables.namings(), lambda n: n.class_id in classes, False)
            sightings.update(tables.ids(RecordFilter([names])))
            pictures.update(_resembling(samples, tables, learner))
    return list(sightings), list(pictures - sightings)


def _resembling(samples: Sequence[str], tables: RecordTables, learner: Learner) -> Iterator[str]:
    """The sightings with a view that could follow a sample in one track, or cannot be compared."""
    own = [
        row.id for row in tables.with_pictures(RecordFilter(), learner.setup.manifest.fingerprint)
    ]
    yield from set(tables.oldest_pictures()).difference(own)
    pictures = (id for id in samples if own and not (is_background(id) or is_description(id)))
    stored = (sample.embedding for sample in filter(None, map(learner.store.sample, pictures)))
    if not (sketches := [sketch(embedding[None]) for embedding in stored if len(embedding)]):
        return
    purged, bundle = exact(np.concatenate(sketches)), learner.bundle
    for id, views in tables.sketches(own):
        if bundle.as_similarity(nearest(views, purged)[1].max()) >= bundle.limits.track:
            yield id
