"""A damaged bundle is reported and left alone. A damaged engine is built again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owcl_stream import OwclError
from owcl_stream.perception.encoder import Encoder
from owcl_stream.runtime import engines, locate, providers
from owcl_stream.runtime.bundle import Bundle, cache_folder

NAME = "someone/tiny"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "owcl"


@pytest.fixture
def cached(bundle, cache):
    """A bundle in the cache, where a missing one would be exported automatically."""
    return shutil.copytree(bundle.folder, cache_folder(NAME))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("file", ["int8.onnx", "manifest.json", "reference.npz"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        lambda data: data[:40] + b"\xff" * 200 + data[240:],
    ],
    ids=["empty", "cut", "zeroed", "overwritten"],
)
def test_a_damaged_file_is_reported_and_left_as_it_is(cached, file, damage):
    (cached / file).write_bytes(damage((cached / file).read_bytes()))
    before = contents(cached)
    with pytest.raises(OwclError, match=f"{file} is .*damaged"):
        Encoder(locate.bundle(NAME), "cpu")
    assert contents(cached) == before


@pytest.mark.parametrize("file", ["int8.onnx", "manifest.json", "reference.npz"])
def test_a_missing_file_is_reported(cached, file):
    (cached / file).unlink()
    with pytest.raises(OwclError, match=f"{file} is missing"):
        Encoder(locate.bundle(NAME), "cpu")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 3}, "upgrade"),
        ({"head": {"penalty": 0}}, "damaged"),
        ({"models": 1}, "damaged"),
        ({"models": {}}, "damaged"),
        ({"unrelated_cosine": 1}, "damaged"),
        ({"embedding_size": 7}, "damaged"),
        ({"preprocessing": {"size": 9, "mean": [0] * 3, "std": [1] * 3}}, "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_used_is_refused(cached, change, cause):
    manifest = cached / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(OwclError, match=cause):
        Encoder(Bundle.open(cached), "cpu")


def test_a_manifest_with_a_byte_order_mark_is_read(cached, bundle):
    manifest = cached / "manifest.json"
    manifest.write_text(manifest.read_text(), "utf-8-sig", newline="\r\n")
    assert Bundle.open(cached).manifest == bundle.manifest


def test_one_wrong_byte_in_the_reference_is_refused_or_harmless(cached, bundle):
    whole, right = (cached / "reference.npz").read_bytes(), bundle.reference()

    @settings(max_examples=200)
    @given(st.integers(-250, 250), st.integers(1, 255))  # where the archive's headers are
    def check(place, flip):
        corrupt = bytearray(whole)
        corrupt[place] ^= flip
        (cached / "reference.npz").write_bytes(corrupt)
        try:
            found = Bundle.open(cached).reference()
        except OwclError:
            return
        assert np.array_equal(found.crop, right.crop)
        assert np.array_equal(found.embeddings, right.embeddings)

    check()


class TensorRT:
    """A stand-in on the CPU that uses the cache as ONNX Runtime's provider does."""

    def __init__(self, open_session):
        self.version, self.builds = b"TensorRT 10", 0
        self._open_session = open_session

    def open_session(self, model, provider, settings, threads):
        engine = Path(settings.get("trt_engine_cache_path", ""), "model.engine")
        if not settings.get("trt_engine_cache_enable"):
            self.builds += 1
        elif not engine.exists():
            self.builds += 1
            engine.write_bytes(self.version + b" weights")
        elif not engine.read_bytes().startswith(self.version):
            raise OwclError(f"TensorRT EP could not deserialize engine from cache: {engine}")
        return self._open_session(model, "cpu", {}, threads)


@pytest.fixture
def tensorrt(monkeypatch):
    tensorrt = TensorRT(providers.open_session)
    monkeypatch.setattr(providers, "open_session", tensorrt.open_session)
    return tensorrt


@pytest.mark.parametrize("fault", ["cut short", "a wrong byte", "never finished", "an upgrade"])
def test_a_bad_engine_is_built_again_once_in_the_same_precision(bundle, tensorrt, caplog, fault):
    Encoder(bundle, "tensorrt"), Encoder(bundle, "tensorrt")
    assert (tensorrt.builds, caplog.messages) == (1, [])
    engine = engines.folder(bundle, "fp16") / "model.engine"
    if fault == "an upgrade":
        tensorrt.version = b"TensorRT 11"
    elif fault == "never finished":
        engine.with_name("SHA256SUMS").unlink()
    else:
        engine.write_bytes(b"Tens" if fault == "cut short" else b"TensorRT 10 wEights")
    assert [Encoder(bundle, "tensorrt").precision for _ in range(2)] == ["fp16"] * 2
    assert engine.read_bytes() == tensorrt.version + b" weights"
    assert tensorrt.builds == 2
    (warning,) = caplog.messages
    assert "building it again" in warning


def test_a_cache_that_cannot_be_written_is_reported_and_not_used(bundle, tensorrt, cache, caplog):
    cache.parent.write_text("a file in its way stops even root")
    assert Encoder(bundle, "tensorrt").precision == "fp16"
    (warning,) = caplog.messages
    assert warning.startswith(f"{engines.folder(bundle, 'fp16')} cannot be written")
