"""Each method on a tiny ViT, and on frames of real photographs."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.export import writer
from owcl_calibration.training import adapters, bank, bundling, first_task, loop
from owcl_calibration.training.torch_encoder import TorchEncoder
from owcl_stream import OwclError
from owcl_stream.domain.arrays import unit
from owcl_stream.perception.crops import crop
from owcl_stream.runtime.bundle import Bundle
from owcl_stream.sources import images, photos
from owcl_stream.tools.jobs import BankShape, Recipe
from tests import tiny

CPU = torch.device("cpu")
RUN = loop.TrainingRun(Recipe(epochs=8, batch=12, learning_rate=0.02), "0", CPU)
# What each method adds to a tiny ViT: 2 blocks of width 32, with an MLP of 128.
ADDED = {
    "adaptformer": ({"adapter"}, 2 * (2 * 32 * 64 + 64 + 32)),
    "ssf": ({"scale", "shift"}, 2 * (2 * (7 * 32 + 128) + 2 * 32)),
    "vpt": ({"prompts"}, 2 * 5 * 32),
}


def video_frames(*names, seed=0):
    return [
        Picture(name, name, False, partial(bytes, images.encode(crop(frame, 48))))
        for name in names
        for frame in photos.simulated_video(name, 8, seed)
    ]


TASKS = video_frames("cat", "rocket", "grass"), video_frames("coffee", "bricks")
UNSEEN = loop.crops(video_frames("astronaut", "cat", "page", seed=1), tiny.SIZE, CPU)


@pytest.fixture(scope="module")
def frozen(bundle):
    return TorchEncoder.of(bundle)


@pytest.fixture(scope="module")
def banks(frozen):
    """After no task, one, and two."""
    grown = [bank.PromptBank.empty(frozen, BankShape())]
    for task in TASKS:
        grown.append(bank.learn(copy.deepcopy(grown[-1]), frozen, task, queries(frozen, task), RUN))
    return grown


def queries(encoder, pictures):
    return encoder(loop.crops(pictures, tiny.SIZE, CPU)).numpy()


def assert_equal(these, those):
    assert all(torch.equal(a, b) for a, b in zip(these, those, strict=True))


def assert_exports_faithfully(model, stock, folder):
    """On other images than those that the export checks. The tuning must show above the error."""
    with torch.no_grad():
        expected = unit(model(UNSEEN).numpy())[None]
        is_bank = isinstance(model, bank.PromptedEncoder)
        near_ties = unit(model.near_ties(UNSEEN).numpy()) if is_bank else expected
    writer.save(bundling.original(model, stock.manifest, "any"), ["fp32", "int8"], folder)

    def cosines(bundle, precision, allowed=expected):
        session = onnxruntime.InferenceSession(
            bundle / f"{precision}.onnx", providers=["CPUExecutionProvider"]
        )
        found = [session.run(None, {"images": image.numpy()[None]})[0][0] for image in UNSEEN]
        return np.sum(unit(np.array(found)) * allowed, axis=2).max(axis=0)

    assert cosines(folder, "fp32").min() > 0.99999
    assert cosines(folder, "int8", near_ties).min() > 0.99
    assert np.mean(cosines(folder, "int8") > 0.99) > 0.75  # most frames are no near tie
    assert cosines(stock.folder, "fp32").min() < 0.9999
    assert Bundle.open(folder).manifest.fingerprint != stock.manifest.fingerprint


@pytest.mark.parametrize("method", ADDED)
def test_a_method_trains_only_what_it_adds_and_exports_it(frozen, bundle, method, tmp_path):
    tuned, losses = first_task.finetune(frozen, method, TASKS[0], RUN)
    assert losses[-1] < 0.7 * losses[0]
    RUN.reseed(method)
    start = dict(adapters.attach(frozen, method).named_parameters())
    moved = {n: p for n, p in tuned.named_parameters() if not torch.equal(p, start[n])}
    parts, count = ADDED[method]
    assert all(parts.intersection(name.split("/")) for name in moved)
    assert sum(parameter.numel() for parameter in moved.values()) == count
    assert_equal(frozen.parameters(), TorchEncoder.of(bundle).parameters())
    for name, parameter in moved.items():  # enlarged, as a few steps change too little to show
        parameter.data += 0.3 * (change := parameter.data - start[name].data) / change.abs().max()
    assert_exports_faithfully(tuned, bundle, tmp_path / "out")
    if method == "ssf":  # folded, it adds no more than the patches' bias
        new, old = (
            onnx.load(folder / "fp32.onnx").graph for folder in (tmp_path / "out", bundle.folder)
        )
        assert len(new.node) <= len(old.node) + 1


@pytest.mark.parametrize("method", ADDED)
def test_a_method_trains_a_siglip_and_exports_it(word_bundle, method, tmp_path):
    frozen = TorchEncoder.of(word_bundle)
    tuned, losses = first_task.finetune(frozen, method, TASKS[0], RUN)
    assert losses[-1] < 0.7 * losses[0]
    for parameter in tuned.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter) * parameter.requires_grad
    assert_exports_faithfully(tuned, word_bundle, tmp_path / "out")
    assert Bundle.open(tmp_path / "out").manifest.text is None  # tuning leaves the text's space


def test_a_task_leaves_the_model_and_the_earlier_tasks_bit_for_bit(frozen, bundle, banks):
    _, first, second = banks
    assert second.prompts.shape == (50, 5, 32)
    assert_equal((second.prompts[:25], second.keys[:25]), (first.prompts, first.keys))
    assert_equal((second.weights[:3], second.bias[:3]), (first.weights, first.bias))
    assert second.thresholds[:1] == first.thresholds
    assert_equal(frozen.parameters(), TorchEncoder.of(bundle).parameters())
    assert all(losses[-1] < 0.7 * losses[0] for losses in second.losses)


def test_a_task_trains_its_prompts_and_keys(frozen, banks):
    idle = replace(RUN, recipe=Recipe(1, 12, 1e-30))
    start = bank.learn(banks[0], frozen, TASKS[0], queries(frozen, TASKS[0]), idle)
    assert not torch.allclose(start.prompts, banks[1].prompts, atol=1e-3)
    assert not torch.allclose(start.keys, banks[1].keys, atol=1e-3)


def test_a_threshold_is_a_fraction_of_the_tasks_mean_maximum_logit(frozen, banks):
    logits = bank.logits(banks[2], frozen, TASKS[1], queries(frozen, TASKS[1]), RUN)
    assert banks[2].thresholds[1] == pytest.approx(0.8 * logits.max(axis=1).mean())


def test_the_three_nearest_keys_by_cosine_choose_the_prompts():
    keys = torch.tensor([[-1.0, 0], [0.1, 0.01], [0, 50], [9, 9], [0.3, 0.1]])
    prompts = torch.arange(5.0)[:, None, None].expand(5, 5, 4)
    tokens, _ = bank.choose(torch.tensor([[2.0, 0]]), keys, prompts, 3)
    assert tokens[0, :, 0].tolist() == [1] * 5 + [4] * 5 + [3] * 5


def test_a_bank_exports_with_its_choice_of_prompts(frozen, bundle, banks, tmp_path):
    assert_exports_faithfully(bank.PromptedEncoder(frozen, banks[2]), bundle, tmp_path / "out")


@pytest.mark.parametrize("method", ["ssf", "pro-kt"])
def test_an_interrupted_training_resumes_to_the_same_bits(frozen, method, tmp_path):
    reads = []

    def train(run, max_reads=None):
        def read(picture):
            reads.append(picture)
            if max_reads and len(reads) > max_reads:
                raise OwclError("interrupted")
            return picture.read()

        reads.clear()
        pictures = [replace(picture, read=partial(read, picture)) for picture in TASKS[0]]
        if method == "ssf":
            return list(first_task.finetune(frozen, method, pictures, run)[0].parameters())
        grown = bank.learn(
            bank.PromptBank.empty(frozen, BankShape()),
            frozen,
            pictures,
            queries(frozen, TASKS[0]),
            run,
        )
        return [grown.keys, grown.prompts, grown.weights]

    whole, all_reads = train(RUN), len(reads)
    saving = replace(RUN, checkpoints=tmp_path)
    with pytest.raises(OwclError, match="interrupted"):
        train(saving, max_reads=110)
    assert_equal(train(saving), whole)
    assert len(reads) < all_reads - 90
    next(tmp_path.iterdir()).write_bytes(b"damaged")
    assert_equal(train(saving), whole)
    assert not all(map(torch.equal, train(replace(RUN, seed="1")), whole))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
@pytest.mark.parametrize("method", [*ADDED, "pro-kt"])
def test_the_loss_falls_in_mixed_precision(frozen, method):
    run = replace(RUN, device=torch.device("cuda"))
    if method == "pro-kt":
        encoder, task_queries = copy.deepcopy(frozen).cuda(), queries(frozen, TASKS[0])
        (losses,) = bank.learn(
            bank.PromptBank.empty(encoder, BankShape()), encoder, TASKS[0], task_queries, run
        ).losses
    else:
        _, losses = first_task.finetune(frozen, method, TASKS[0], run)
    assert losses[-1] < 0.9 * losses[0]
