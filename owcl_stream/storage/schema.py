"""The store's tables, and the upgrade from each format to the next."""

import msgspec

from owcl_stream.domain.embeddings import as_embedding
from owcl_stream.domain.lessons import Sample
from owcl_stream.sources import logins

FORMAT = 3
_SAMPLE = "embedding BLOB NOT NULL, file TEXT, image BLOB"
TABLES = (
    "setup (json TEXT NOT NULL)",
    "lessons (id TEXT PRIMARY KEY, json TEXT NOT NULL)",
    f"samples (id TEXT PRIMARY KEY, {_SAMPLE})",
    "sightings (id TEXT PRIMARY KEY, json TEXT NOT NULL)",
    "views (id TEXT NOT NULL, sighting TEXT NOT NULL REFERENCES sightings ON DELETE CASCADE, "
    f"{_SAMPLE}, UNIQUE (sighting, id), UNIQUE (id, sighting))",
    "groups (id TEXT PRIMARY KEY, json TEXT NOT NULL)",
    # Embeddings by other bundles than the one in use; see `migration`.
    "shelf (id TEXT, fingerprint TEXT, embedding BLOB NOT NULL, PRIMARY KEY (id, fingerprint))",
)
# A new store is made in format 1 and then upgraded, so that all stores have the same schema.
_TO_FORMAT_2 = (
    # The bundle of a sample's first embedding; NULL for the one in use.
    "ALTER TABLE samples ADD COLUMN taught_by TEXT",
    "UPDATE samples SET taught_by = (SELECT fingerprint FROM shelf WHERE shelf.id = samples.id "
    "AND embedding_id(shelf.embedding) = samples.id)",
    "UPDATE sightings SET json = without_secrets(json)",  # a source's name held its address's path
    "CREATE TABLE answers (sighting TEXT NOT NULL REFERENCES sightings ON DELETE CASCADE, "
    "json TEXT NOT NULL)",
    "CREATE INDEX answers_by_sighting ON answers (sighting)",
    # The ids under which another robot's copy of a stored picture has come.
    "CREATE TABLE copies (id TEXT PRIMARY KEY, sample TEXT NOT NULL)",
    "CREATE TABLE inbox (evicted INTEGER NOT NULL)",
    "INSERT INTO inbox VALUES (0)",
    "PRAGMA user_version = 2",
)
_TO_FORMAT_3 = (
    "ALTER TABLE samples ADD COLUMN token BLOB",
    "ALTER TABLE views ADD COLUMN token BLOB",
    "CREATE TABLE scenes (sighting TEXT PRIMARY KEY REFERENCES sightings ON DELETE CASCADE, "
    "image BLOB NOT NULL)",
    "CREATE TABLE receipts (lesson TEXT PRIMARY KEY, json TEXT NOT NULL)",
    # The answers to sightings of the record, which is another file; see `record_answers`.
    "CREATE TABLE record_answers (json TEXT NOT NULL)",
    "ALTER TABLE inbox ADD COLUMN purged_at REAL NOT NULL DEFAULT 0",
    "CREATE TABLE frames (id TEXT PRIMARY KEY, image BLOB NOT NULL)",  # see `sample_scenes`
    "CREATE TABLE sample_scenes (sample TEXT PRIMARY KEY, json TEXT NOT NULL)",
    "PRAGMA user_version = 3",
)
UPGRADES = (_TO_FORMAT_2, _TO_FORMAT_3)


def embedding_id(blob: bytes) -> str:
    return Sample(as_embedding(blob)).id


def without_secrets(sighting: str) -> str:
    fields = msgspec.json.decode(sighting)
    return msgspec.json.encode(
        fields | {"source": logins.without_secrets(fields["source"])}
    ).decode()


FUNCTIONS = (embedding_id, without_secrets)  # Python functions that the SQL statements call
