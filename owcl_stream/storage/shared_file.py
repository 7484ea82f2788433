"""A shared file: a zip with a manifest, and each sample's embedding, and its image or text."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from owcl_stream.domain import labels, tokens
from owcl_stream.domain.embeddings import unpacked
from owcl_stream.domain.errors import OwclError, check_format, reason
from owcl_stream.protocol import records
from owcl_stream.protocol.replies import ClassContents, LearnerStatus
from owcl_stream.protocol.requests import MAX_DESCRIPTION, Id, SharedSample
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
    whole_frame: bool = True  # false if the samples are crops of objects


def write(
    file: IO[bytes],
    status: LearnerStatus,
    classes: list[ClassContents],
    samples: Iterable[SharedSample],
) -> list[ClassContents]:
    """Write the file. Returns the classes as written, as a sample may be purged meanwhile."""
    written, fingerprint = set(), "none"
    with zipfile.ZipFile(file, "w") as archive:
        for sample in samples:
            archive.writestr(f"samples/{sample.id}.f32", sample.embedding)
            if sample.image:
                archive.writestr(f"samples/{sample.id}.jpg", sample.image)
            if sample.text:
                archive.writestr(f"samples/{sample.id}.txt", sample.text)
            if sample.token:
                archive.writestr(f"samples/{sample.id}.token", sample.token)
            written.add(sample.id)
            fingerprint = sample.fingerprint
        classes = only(classes, written)
        manifest = SharedManifest(FORMAT, status.model, fingerprint, classes, status.whole_frame)
        archive.writestr(_MANIFEST, msgspec.json.encode(manifest), zipfile.ZIP_DEFLATED)
    return classes


def only(classes: list[ClassContents], samples: set[str]) -> list[ClassContents]:
    """The classes with only these samples. Empty sightings and classes are left out."""
    kept = []
    for contents in classes:
        sightings = ([id for id in sighting if id in samples] for sighting in contents.sightings)
        kept.append(replace(contents, sightings=list(filter(None, sightings))))
    return [contents for contents in kept if contents.sightings]


class SharedFile:
    """An open shared file. It is checked whole first, so that a damaged one changes nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._translating_errors():
            self._zip = zipfile.ZipFile(path)
            text = self._read(_MANIFEST, _MAX_MANIFEST_BYTES)
            check_format(path, msgspec.json.decode(text, type=_SharedFormat).format, FORMAT)
            self.manifest = msgspec.json.decode(text, type=SharedManifest)
        self._names = set(self._zip.namelist())
        size = None
        for contents in self.manifest.classes:
            for blob in (self.sample(id).embedding for id in contents.samples):
                with self._translating_errors(OwclError):
                    size = len(unpacked(blob, size))
            with self._translating_errors(OwclError):
                labels.clean(contents.name if contents.role == "named" else contents.role)

    def has_image(self, sample: str) -> bool:
        return f"samples/{sample}.jpg" in self._names

    def has_text(self, sample: str) -> bool:
        return f"samples/{sample}.txt" in self._names

    def sample(self, id: str) -> SharedSample:
        with self._translating_errors():
            image = self._read(f"samples/{id}.jpg") if self.has_image(id) else None
            embedding = self._read(f"samples/{id}.f32")
            sample = SharedSample(id, self.manifest.fingerprint, embedding, image)
            if (token := f"samples/{id}.token") in self._names:
                sample = replace(sample, token=self._read(token, tokens.MAX_BYTES))
            if self.has_text(id):
                text = self._read(f"samples/{id}.txt").decode()[:MAX_DESCRIPTION]
                return replace(sample, text=text)
        return sample

    def close(self) -> None:
        self._zip.close()

    def _read(self, name: str, max_bytes: int = records.MAX_BYTES) -> bytes:
        if self._zip.getinfo(name).file_size > max_bytes:
            raise ValueError(f"{name} is over the limit of {max_bytes >> 20} MiB")
        return self._zip.read(name)

    @contextmanager
    def _translating_errors(self, *also: type[Exception]) -> Iterator[None]:
        causes: tuple[type[Exception], ...] = (*ZIP_DAMAGE, *also)
        try:
            yield
        except causes as error:
            raise OwclError(
                f"{self._path} is damaged, or is not from `owcl share` ({reason(error)[:200]})",
                "copy it again",
                "damaged",
            ) from None
