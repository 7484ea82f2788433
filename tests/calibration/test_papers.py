"""What the papers' experiments need: their checkpoints, rivals, ablations and sweeps."""

import json
import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.evaluation import experiments, methods, metrics, protocols
from owcl_calibration.evaluation.embedded import EmbeddedDataset
from owcl_calibration.evaluation.trained import Trainer
from owcl_calibration.export import from_checkpoint
from owcl_calibration.export.checkpoint import Checkpoint
from owcl_calibration.training import bank, first_task
from owcl_calibration.training.torch_encoder import TorchEncoder
from owcl_stream import OwclError
from owcl_stream.cli import bank_options
from owcl_stream.domain.arrays import unit
from owcl_stream.head.statistics import Statistics
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import RAW_MEAN, RAW_STD, ExportJob
from owcl_stream.tools.jobs import BankShape, Recipe
from tests.calibration.test_training import RUN, TASKS, UNSEEN, assert_exports_faithfully, queries


def save_in_timms_layout(folder, **changes):
    """A ViT with two heads of 64, as timm saves one. Returns the same model in torch's layers."""
    torch.manual_seed(0)
    config = transformers.ViTConfig(hidden_size=128, image_size=32, patch_size=8)
    embeddings = transformers.models.vit.modeling_vit.ViTEmbeddings(config)
    options = {"layer_norm_eps": 1e-6, "batch_first": True, "norm_first": True}
    block = torch.nn.TransformerEncoderLayer(128, 2, 256, 0.0, "gelu", **options)
    model = torch.nn.Sequential(embeddings, block, norm := torch.nn.LayerNorm(128, 1e-6))
    for weights in model.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    layers = {"patch_embed.proj": embeddings.patch_embeddings.projection, "norm": norm}
    layers |= {"blocks.0.norm1": block.norm1, "blocks.0.norm2": block.norm2}
    layers |= {"blocks.0.mlp.fc1": block.linear1, "blocks.0.mlp.fc2": block.linear2}
    layers |= {"blocks.0.attn.proj": block.self_attn.out_proj, "head": torch.nn.Linear(128, 3)}
    tensors = {f"{n}.{k}": t for n, layer in layers.items() for k, t in layer.named_parameters()}
    tensors["blocks.0.attn.qkv.weight"] = block.self_attn.in_proj_weight
    tensors["blocks.0.attn.qkv.bias"] = block.self_attn.in_proj_bias
    tensors |= {"cls_token": embeddings.cls_token, "pos_embed": embeddings.position_embeddings}
    save_file(tensors, folder / "model.safetensors")
    stored = {"architecture": "vit_tiny_patch8_32", "num_features": 128, "global_pool": "token"}
    stored["pretrained_cfg"] = {"mean": [0.4] * 3, "std": [0.2] * 3}
    (folder / "config.json").write_text(json.dumps(stored | changes))
    return model


@pytest.mark.parametrize("pixels", [{}, {"mean": RAW_MEAN, "std": RAW_STD}])
def test_a_timm_vit_is_exported_with_its_own_pixels_or_raw_ones(pixels, tmp_path):
    model = save_in_timms_layout(tmp_path)
    original = from_checkpoint.convert(ExportJob(str(tmp_path), "", **pixels))
    inputs = UNSEEN.permute(0, 3, 1, 2) / 255
    expected = model(inputs if pixels else (inputs - 0.4) / 0.2)[:, 0].detach().numpy()
    assert np.sum(original.embed(UNSEEN.numpy()) * unit(expected), axis=1).min() > 0.99999


@pytest.mark.parametrize("change", [{"global_pool": "avg"}, {"architecture": "vit_base_r50_s16"}])
def test_another_timm_architecture_is_refused(change, tmp_path):
    save_in_timms_layout(tmp_path, **change)
    with pytest.raises(OwclError, match="save it as ONNX"):
        Checkpoint(str(tmp_path))


def test_raw_pixels_get_a_bundle_of_their_own(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    raw = locate.stock(str(bundle.folder), raw_pixels=True)
    assert (raw.manifest.preprocessing.mean, raw.manifest.preprocessing.std) == (RAW_MEAN, RAW_STD)
    assert raw.manifest.fingerprint != bundle.manifest.fingerprint
    assert locate.stock(str(raw.folder)) == raw


def test_a_bundles_own_mean_is_not_dropped_unnoticed(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    job = ExportJob(bundle.manifest.origin, str(tmp_path / "own"), ["fp32"], mean=(0.1, 0.2, 0.3))
    own = locate.export(job)
    assert locate.stock(str(own.folder)) == own
    with pytest.raises(OwclError, match="has its own --mean"):
        locate.stock(str(own.folder), [1])


def test_adaptformer_drops_a_tenth_only_while_it_trains(bundle, monkeypatch):
    dropout, rates = torch.nn.functional.dropout, []

    def watched(hidden, rate, is_training):
        rates.append(rate * is_training)
        return dropout(hidden, rate, is_training)

    monkeypatch.setattr(torch.nn.functional, "dropout", watched)
    frozen, run = TorchEncoder.of(bundle), replace(RUN, recipe=Recipe(1))
    tuned, _ = first_task.finetune(frozen, "adaptformer", TASKS[0], run)
    assert set(rates) == {0.1}
    rates.clear()
    assert torch.equal(tuned(UNSEEN), tuned(UNSEEN))
    assert set(rates) == {0}


def trials_of(data, scenario):
    return experiments.chain(data, protocols.scenario(scenario, data, 2, random.Random(0)), [])


@pytest.fixture(scope="module")
def clusters(bundle):
    labels, rng = np.arange(6).repeat(15), np.random.default_rng(0)
    rows = 2 * np.eye(16)[labels] + 0.2 * rng.normal(size=(len(labels), 16))
    pictures = [Picture(str(n), str(label), n % 3 == 0, bytes) for n, label in enumerate(labels)]
    return EmbeddedDataset("clusters", pictures, rows.astype(np.float32), bundle.profile)


@pytest.mark.parametrize("name", ["ranpac", "joint"])
def test_a_closed_set_rival_names_every_image_as_a_taught_class(clusters, name):
    for trial in trials_of(clusters, "ciro"):
        answers = methods.chosen([name], False)[name](trial, Statistics())
        figures = metrics.figures([experiments.outcome(trial, answers)])
        assert (figures["closed_set_accuracy"], figures["unknown_flagged"]) == (1, 0)
        assert set(answers.nearest) == set(clusters.labels[trial.task.taught])


def test_the_joint_head_learns_from_later_tasks_too(clusters):
    first, _ = trials_of(clusters, "ciro")
    alone = replace(first, last=None)
    joint = methods.CLOSED_SET["joint"]
    assert not np.allclose(joint(first, None).scores, joint(alone, None).scores)


def test_the_projection_takes_the_papers_widths_and_any_other(clusters):
    assert {"published-m800", "published-m1250"} <= methods.chosen(["published"], True).keys()
    trial, chosen = trials_of(clusters, "ciro")[0], methods.chosen(["published-m1000"], True)
    scores = [chosen[f"published-m{m}"](trial, Statistics()).scores for m in (800, 1000)]
    assert not np.allclose(*scores)


def test_pro_kts_ablations_drop_the_boundary_and_tune_the_model_instead_of_a_bank(bundle):
    frozen = TorchEncoder.of(bundle)
    pictures = [replace(p, is_test=n % 4 == 0) for n, p in enumerate([*TASKS[0], *TASKS[1]])]
    data = EmbeddedDataset("photos", pictures, queries(frozen, pictures), bundle.profile)
    trainer = Trainer(bundle, SimpleNamespace(device="cpu", recipe=Recipe(2, 12, 0.02), seed=0))
    first, second = trials_of(data, "split")
    whole, no_boundary = (
        trainer.pro_kt()[n](first, None) for n in ("pro-kt", "pro-kt-no-boundary")
    )
    assert no_boundary.accepted.all() and not whole.accepted.all()
    assert np.array_equal(no_boundary.nearest, whole.nearest)

    embeddings = [frozen(UNSEEN)]
    for trial in (first, second):
        assert trainer.pro_kt()["pro-kt-no-bank"](trial, None).keys is None
        embeddings.append(trainer._stage(trial, has_prompts=False).encoder(UNSEEN))
        assert not torch.allclose(*embeddings[-2:], atol=1e-4)
    assert torch.equal(trainer._encoder(UNSEEN), embeddings[0])  # the other methods' model


def test_a_bank_of_another_shape_is_trained_and_exported(bundle, tmp_path):
    frozen, shape = TorchEncoder.of(bundle), BankShape(prompts=3, prompt_length=7, top_k=2)
    empty = bank.PromptBank.empty(frozen, shape)
    grown = bank.learn(empty, frozen, TASKS[0], queries(frozen, TASKS[0]), RUN)
    assert grown.prompts.shape == (3, 7, 32)
    assert_exports_faithfully(bank.PromptedEncoder(frozen, grown), bundle, tmp_path / "out")


@pytest.mark.parametrize(
    ("values", "cause"), [((2, 5, 3, True), "lower --top-k"), ((9, 5, 3, False), "for Pro-KT")]
)
def test_a_shape_that_cannot_be_used_is_refused(values, cause):
    with pytest.raises(OwclError, match=cause):
        bank_options.shape(*values)
