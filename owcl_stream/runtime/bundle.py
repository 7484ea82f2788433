"""A bundle: a folder with one ONNX image encoder in several precisions, and its manifest."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from platformdirs import user_cache_path

from owcl_stream.domain.arrays import Floats, Image, unit
from owcl_stream.domain.errors import OwclError
from owcl_stream.head.settings import EncoderProfile, HeadSettings, SimilarityLimits
from owcl_stream.head.words import Vocabulary
from owcl_stream.runtime import shipped

FORMAT = 2
MANIFEST = "manifest.json"
REFERENCE = "reference.npz"  # a crop and its expected embeddings
CLASSIFIER = "classifier.npz"  # Pro-KT's own head
FINDER = "finder"  # a folder that is itself a bundle, with its outputs as the embedding
TEXT_FILES = TEXT_MODEL, TOKENIZER, VOCABULARY = "text.onnx", "tokenizer.json", "vocabulary.npz"
INPUT = "images"  # uint8 (batch, size, size, 3), RGB
TEXT_INPUT = "tokens"  # int64 (batch, length)
OUTPUT = "embeddings"  # float32 (batch, embedding_size)
DEFAULT_MODEL = "google/siglip-base-patch16-224"
DEFAULT_FINDER = "google/owlvit-base-patch32"
PAPER_MODEL = "google/vit-base-patch16-224-in21k"  # the default of release 1

Precision = Literal["fp32", "fp16", "int8"]
Pooling = Literal["first", "mean"]  # of the tokens that a user's own encoder gives
Channels = tuple[float, float, float]
_Count = Annotated[int, msgspec.Meta(gt=0)]
_Cosine = Annotated[float, msgspec.Meta(ge=-1, le=1.001)]  # these allow for rounding


class Preprocessing(msgspec.Struct, frozen=True):
    size: _Count
    mean: Channels
    std: Channels


RAW_MEAN, RAW_STD = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)  # which leave pixel values in 0..1


class ModelFile(msgspec.Struct, frozen=True):
    sha256: str
    agreement: _Cosine  # the minimum cosine to the original model over the check photographs


class TextModel(msgspec.Struct, frozen=True):
    sha256: dict[str, str]  # by file
    agreement: _Cosine
    logit_scale: float  # an image's logit for a text is their cosine times this


class Manifest(msgspec.Struct, frozen=True):
    format: int
    origin: str
    fingerprint: str  # of weights, preprocessing and blocks: equal in compatible bundles
    preprocessing: Preprocessing
    blocks: list[int]  # their outputs form the embedding; empty for a user's own encoder
    embedding_size: _Count
    dynamic_batch: bool
    unrelated_cosine: Annotated[float, msgspec.Meta(ge=-1, lt=1)]  # of unrelated photographs
    models: Annotated[dict[Precision, ModelFile], msgspec.Meta(min_length=1)]
    is_fast: bool = False  # made with --fast
    tuning: str | None = None  # the method by which `origin` was fine-tuned
    has_classifier: bool = False
    head: HeadSettings | None = None  # None in format 1
    text: TextModel | None = None
    finder: "Manifest | None" = None
    token_size: int | None = None  # of a finder, for each of its boxes


class _ManifestFormat(msgspec.Struct):
    format: int


class ExportJob(msgspec.Struct, frozen=True):
    """What `owcl export` asks of the calibration package, which runs in a child process."""

    model: str
    out: str
    precisions: list[Precision] = []
    blocks: list[int] = []
    size: int | None = None
    mean: Channels | None = None
    std: Channels | None = None
    fast: bool = False
    pooling: Pooling | None = None
    vocabulary: str | None = None  # a file of names to add
    finder: str | None = None


@dataclass(frozen=True)
class Reference:
    crop: Image
    embeddings: Floats  # (choices, D): several if rounding can change the model's choice of prompts


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        try:
            text = (folder / MANIFEST).read_text("utf-8-sig")
            version = msgspec.json.decode(text, type=_ManifestFormat).format
            if version > FORMAT:
                cause = f"the bundle {folder} has the newer format {version}"
                raise OwclError(cause, "upgrade owcl", "newer_format")
            return cls(folder.resolve(), msgspec.json.decode(text, type=Manifest))
        except (FileNotFoundError, NotADirectoryError):
            if (folder / REFERENCE).exists():
                hint = "copy the bundle again, or remove its folder and export it"
                raise OwclError(f"{folder / MANIFEST} is missing", hint, "damaged") from None
            hint = "name one with --model, or make one with `owcl export`"
            raise OwclError(f"there is no bundle at {folder}", hint, "not_found") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise _damaged(f"{folder / MANIFEST} is damaged ({error})") from None

    @property
    def settings(self) -> HeadSettings:
        return self.manifest.head or shipped.settings_for(self.manifest.fingerprint)

    @property
    def profile(self) -> EncoderProfile:
        return EncoderProfile(self.settings, self.manifest.unrelated_cosine)

    @property
    def limits(self) -> SimilarityLimits:
        return self.settings.limits

    @property
    def finder(self) -> "Bundle | None":
        return Bundle(self.folder / FINDER, self.manifest.finder) if self.manifest.finder else None

    def copy_finder(self, to: Path) -> None:
        shutil.copytree(self.folder / FINDER, to)

    def checked_model(self, precision: Precision) -> Path:
        return _checked(self.folder / f"{precision}.onnx", self.manifest.models[precision].sha256)

    def checked_text_file(self, name: str) -> Path:
        return _checked(self.folder / name, self.text_model().sha256.get(name))

    def text_model(self) -> TextModel:
        if not self.manifest.text:
            cause = f"the bundle {self.folder} has no text encoder, so it cannot learn from words"
            hint = f"teach with pictures, or use `owcl migrate --model {DEFAULT_MODEL}`"
            raise OwclError(cause, hint, "conflict")
        return self.manifest.text

    @cached_property
    def vocabulary(self) -> Vocabulary:
        text = self.text_model()
        with np.load(self.checked_text_file(VOCABULARY)) as archive:
            names, embeddings = archive["names"].tolist(), archive["embeddings"].astype(np.float32)
        return Vocabulary(names, embeddings, text.logit_scale)

    def reference(self) -> Reference:
        try:
            with (path := self.folder / REFERENCE).open("rb") as file, np.load(file) as archive:
                found = Reference(archive["crop"], archive["embeddings"])
        except PermissionError:
            raise
        except Exception:  # NumPy and zipfile raise all kinds of exception on damaged data
            raise _damaged(f"{path} is missing or damaged") from None
        side, width = self.manifest.preprocessing.size, self.manifest.embedding_size
        if (found.crop.shape, found.embeddings.shape[1:]) != ((side, side, 3), (width,)):
            raise _damaged(f"{MANIFEST} and {REFERENCE} of {self.folder} disagree: one is damaged")
        return found

    def similarity(self, these: Floats, those: Floats) -> Floats:
        """Cosines (A, B), rescaled so that 1 is the same view and 0 is an unrelated thing.

        Models differ widely in their raw cosines. Rescaling lets them share thresholds.
        """
        return self.as_similarity(unit(these) @ unit(those).T)

    def as_similarity(self, cosines: Floats) -> Floats:
        floor = self.manifest.unrelated_cosine
        return (cosines - floor) / (1 - floor)


def _checked(path: Path, checksum: str | None) -> Path:
    if not path.is_file() or sha256(path) != checksum:
        raise _damaged(f"{path} is missing or damaged")
    return path


def write_manifest(folder: Path, manifest: Manifest) -> None:
    partial = folder / f"{MANIFEST}.partial"
    partial.write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
    partial.replace(folder / MANIFEST)


def _damaged(cause: str) -> OwclError:
    return OwclError(cause, "copy or export the bundle again", "damaged")


def default_finder(model: str) -> str | None:
    return DEFAULT_FINDER if model == DEFAULT_MODEL else None


def cache_folder(
    model: str,
    blocks: Sequence[int] = (),
    size: int | None = None,
    fast: bool = False,
    finder: str | UnsetType | None = UNSET,
    raw_pixels: bool = False,
) -> Path:
    """Where the bundle of a Hugging Face model is kept. Each variant has a folder of its own."""
    tags = [f"block{block}" for block in blocks] + [f"size{size}"] * bool(size) + ["fast"] * fast
    tags += ["raw-pixels"] * raw_pixels
    if finder not in (UNSET, default_finder(model)):
        tags.append(Path(finder or "whole-frame").name)
    return user_cache_path("owcl") / "bundles" / "--".join([*model.split("/"), *tags])


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
