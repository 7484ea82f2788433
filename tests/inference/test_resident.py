"""The ONNX head, compared with the same head in NumPy."""

from importlib.resources import files

import numpy as np
import onnx
import pytest

from owcl_stream.domain.examples import Examples
from owcl_stream.head import checked, published, weighed
from owcl_stream.head.base import Head
from owcl_stream.head.statistics import Statistics
from owcl_stream.perception.crops import crop
from owcl_stream.perception.encoder import Encoder
from owcl_stream.runtime.onnx_head import OnnxHead
from tests.devices import DEVICES
from tests.things import COLOURS, view, views
from tests.tiny import SIZE


@pytest.fixture(scope="module")
def heads(bundle):
    encoder = Encoder(bundle, "cpu")
    embeddings = {
        f"{name}/{number}": embedding
        for name in COLOURS
        for number, embedding in enumerate(encoder.embed([crop(v, SIZE) for v in views(name, 99)]))
    }

    def lookup(ids):
        return np.stack([embeddings[id] for id in ids])

    def classes(count, each):
        names = list(COLOURS)[:count]
        return [Examples(n, "named", tuple((f"{n}/{at}",) for at in range(each))) for n in names]

    sums = Statistics()
    return [
        Head(),
        weighed.fit(classes(1, 1), lookup, sums, bundle.profile),
        weighed.fit(classes(3, 99), lookup, sums, bundle.profile),
        weighed.fit(classes(4, 99), lookup, sums, bundle.profile),  # its factor has an update
        weighed.fit(classes(4, 90), lookup, sums, bundle.profile),
        weighed.fit(classes(2, 10), lookup, sums, bundle.profile, list(embeddings)[::9]),
        checked.fit(classes(3, 10), lookup, sums),
        published.fit(classes(2, 5), lookup, []),
    ]


@pytest.mark.parametrize("device", DEVICES)
def test_one_session_gives_the_verdicts_of_each_head_in_turn(bundle, heads, device):
    encoder = Encoder(bundle, device)
    resident = encoder.in_worker(OnnxHead, device, bundle.manifest.embedding_size).result()

    def both(head, crops):
        embeddings, on_device = encoder.run(crops)
        return resident.classify(head, embeddings, on_device), head.classify(embeddings)

    crops = [crop(view(name, 500), SIZE) for name in COLOURS]
    for head in heads:
        for batch in (crops, crops[:1], crops[::-1], crops[3:]):
            for ours, exact in zip(*encoder.in_worker(both, head, batch).result(), strict=True):
                assert (ours.status, ours.label) == (exact.status, exact.label)
                assert ours.score == pytest.approx(exact.score, abs=2e-3)


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_the_graph_file_matches_its_text_form():
    folder = files("owcl_stream.runtime")
    assert onnx.load(folder / "ridge.onnx") == onnx.load(folder / "ridge.onnxtxt")


def test_a_head_stays_valid_during_its_run_when_another_worker_loads_the_next(
    bundle, heads, monkeypatch
):
    encoder, resident = Encoder(bundle, "cpu"), OnnxHead("cpu", bundle.manifest.embedding_size)
    runtime, (old, new) = resident._session.runtime, heads[2:4]
    run = runtime.run_with_iobinding

    def interrupted(binding):
        resident._inputs(new), resident._inputs(heads[1]), resident._inputs(new)
        run(binding)

    monkeypatch.setattr(runtime, "run_with_iobinding", interrupted)
    embeddings, on_device = encoder.run([crop(view("red", 500), SIZE)])
    (ours,), (exact,) = resident.classify(old, embeddings, on_device), old.classify(embeddings)
    assert ours.score == pytest.approx(exact.score, abs=2e-3)
