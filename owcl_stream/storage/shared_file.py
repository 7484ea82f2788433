"""A shared file: a zip with a manifest, and each sample's embedding and image."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from owcl_stream.domain import labels
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.protocol import records
from owcl_stream.protocol.replies import ClassContents
from owcl_stream.protocol.requests import Id, SharedSample
from owcl_stream.services.learner import batches
from owcl_stream.storage.backup import ZIP_DAMAGE

FORMAT = 1
_MANIFEST = "owcl-classes.json"
_MAX_MANIFEST_BYTES = 64 * 2**20


class _SharedFormat(msgspec.Struct):
    format: int


class SharedManifest(msgspec.Struct, frozen=True):
    format: int
    model: str
    fingerprint: Id
    classes: list[ClassContents]


def write(
    file: IO[bytes], model: str, classes: list[ClassContents], samples: Iterable[SharedSample]
) -> list[ClassContents]:
    """Gives the classes as they were written: a sample may have been purged meanwhile."""
    written, fingerprint = set(), "none"
    with zipfile.ZipFile(file, "w") as archive:
        for one in samples:
            archive.writestr(f"samples/{one.id}.f32", one.embedding)
            if one.image:
                archive.writestr(f"samples/{one.id}.jpg", one.image)
            written.add(one.id)
            fingerprint = one.fingerprint
        classes = only(classes, written)
        manifest = SharedManifest(FORMAT, model, fingerprint, classes)
        archive.writestr(_MANIFEST, msgspec.json.encode(manifest), zipfile.ZIP_DEFLATED)
    return classes


def only(classes: list[ClassContents], samples: set[str]) -> list[ClassContents]:
    """The classes cut to these samples, without the sightings and classes that this empties."""
    kept = []
    for one in classes:
        sightings = ([id for id in sighting if id in samples] for sighting in one.sightings)
        kept.append(replace(one, sightings=list(filter(None, sightings))))
    return [one for one in kept if one.sightings]


class SharedFile:
    """It is read through once as it opens, so that a damaged file changes nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained():
            self._zip = zipfile.ZipFile(path)
            text = self._read(_MANIFEST, _MAX_MANIFEST_BYTES)
            if (found := msgspec.json.decode(text, type=_SharedFormat).format) > FORMAT:
                raise OwclError(
                    f"{path} has the newer format {found}", "upgrade owcl", "newer_format"
                )
            self.manifest = msgspec.json.decode(text, type=SharedManifest)
        self._names = set(self._zip.namelist())
        size = None
        for one in self.manifest.classes:
            for blob in (self.sample(id).embedding for id in one.samples):
                with self._explained(OwclError):
                    size = len(batches.unpacked(blob, size))
            with self._explained(OwclError):
                labels.clean(one.name if one.role == "named" else one.role)

    def has_image(self, sample: str) -> bool:
        return f"samples/{sample}.jpg" in self._names

    def sample(self, id: str) -> SharedSample:
        with self._explained():
            image = self._read(f"samples/{id}.jpg") if self.has_image(id) else None
            embedding = self._read(f"samples/{id}.f32")
        return SharedSample(id, self.manifest.fingerprint, embedding, image)

    def close(self) -> None:
        self._zip.close()

    def _read(self, name: str, most_bytes: int = records.MAX_BYTES) -> bytes:
        if self._zip.getinfo(name).file_size > most_bytes:
            raise ValueError(f"{name} is over the limit of {most_bytes >> 20} MiB")
        return self._zip.read(name)

    @contextmanager
    def _explained(self, *also: type[Exception]) -> Iterator[None]:
        causes: tuple[type[Exception], ...] = (*ZIP_DAMAGE, *also)
        try:
            yield
        except causes as error:
            raise OwclError(
                f"{self._path} is damaged, or is not from `owcl share` ({reason(error)[:200]})",
                "copy it again",
                "damaged",
            ) from None
