import shutil

import numpy as np
import onnx
import onnxruntime
import PIL.Image
import pytest
import tokenizers
import torch
import transformers

from owcl_calibration.export import finder, precisions, text
from owcl_calibration.export.graph import Graph, images
from owcl_stream import OwclError, Recognizer
from owcl_stream.domain.arrays import unit
from owcl_stream.perception.crops import crop
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.text_encoder import TextEncoder
from owcl_stream.runtime.bundle import Bundle, cache_folder
from owcl_stream.sources import photos
from tests import tiny
from tests.things import view, views

CROPS = np.stack(
    [crop(next(photos.simulated_video(name, 1)), tiny.SIZE) for name in ("cat", "page", "grass")]
)


def assert_agrees(model, bundle, blocks=(1, 2), crops=CROPS, **options):
    """With transformers' own preprocessing, and in a batch of a size that the export never saw."""
    processor = transformers.AutoImageProcessor.from_pretrained(model, do_resize=False)
    inputs = processor([PIL.Image.fromarray(image) for image in crops], return_tensors="pt")
    with torch.no_grad():
        network = transformers.AutoModel.from_pretrained(model)
        network = getattr(network, "vision_model", network)
        result = network(**inputs, output_hidden_states=True, **options)
        if hasattr(network, "post_layernorm"):  # a SigLIP
            parts = network.post_layernorm(result.hidden_states[1]).mean(1), result.pooler_output
        else:
            parts = network.layernorm(result.hidden_states[1])[:, 0], result.last_hidden_state[:, 0]
    expected = np.hstack([unit(parts[block - 1].numpy()) for block in blocks])
    for precision, least in {"fp32": 0.99999, "fp16": 0.999, "int8": 0.99}.items():
        path = bundle.folder / f"{precision}.onnx"
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        (found,) = session.run(None, {"images": crops})
        assert np.sum(unit(found) * unit(expected), axis=1).min() > least


def test_a_vit_agrees_with_transformers_in_every_precision(tiny_vit, bundle):
    assert_agrees(tiny_vit, bundle)


def test_a_dinov2_agrees_with_transformers_in_every_precision(owcl, tmp_path):
    model = tiny.save_dinov2(tmp_path / "dino")
    (report,) = owcl("export", model, "--out", tmp_path / "out")
    assert list(report["models"]) == ["fp32", "fp16", "int8"]
    assert_agrees(model, Bundle.open(tmp_path / "out"))


def test_a_siglip_agrees_with_transformers_in_every_precision(
    owcl, tiny_siglip, word_bundle, tmp_path
):
    assert_agrees(tiny_siglip, word_bundle, blocks=[2])
    owcl("export", tiny_siglip, "--block", 1, "--block", 2, "--fast", "--out", tmp_path / "out")
    crops = np.stack([crop(image, 24) for image in CROPS])
    options = {"crops": crops, "interpolate_pos_encoding": True}
    assert_agrees(tiny_siglip, Bundle.open(tmp_path / "out"), **options)


def test_the_text_encoder_agrees_with_transformers_whatever_the_case(tiny_siglip, word_bundle):
    tokenizer = tokenizers.Tokenizer.from_file(str(tiny_siglip / "tokenizer.json"))
    ids = torch.tensor([tiny.prompt_ids(tokenizer, name) for name in ("red", "blue")])
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(tiny_siglip).text_model(ids).pooler_output
    found = np.stack(list(map(TextEncoder.of(word_bundle).embed, ("Red", "BLUE"))))
    assert np.sum(found * unit(expected.numpy()), axis=1).min() > 0.97


def test_a_finder_agrees_with_transformers_and_makes_a_state_find_objects(owcl, tiny_vit, tmp_path):
    model, out = tiny.save_owlvit(tmp_path / "owl"), tmp_path / "out"
    owcl("export", tiny_vit, "--finder", model, "--out", out)
    tokenizer = transformers.CLIPTokenizer.from_pretrained(model)
    text = tokenizer(finder.PROMPTS, padding=True, return_tensors="pt")
    processor = transformers.AutoImageProcessor.from_pretrained(model)
    with torch.no_grad():
        network = transformers.OwlViTForObjectDetection.from_pretrained(model)
        result = network(**text, **processor(CROPS[0], return_tensors="pt"))
    objectness = result.logits.amax(2, keepdim=True).sigmoid()
    expected = torch.cat([result.pred_boxes, objectness, result.class_embeds], 2).flatten().numpy()
    for precision, tolerance in {"fp32": 1e-4, "fp16": 0.01, "int8": 0.08}.items():
        path = Bundle.open(out).finder.checked_model(precision)
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        assert np.abs(session.run(None, {"images": CROPS[:1]})[0][0] - expected).max() < tolerance
    assert not Recognizer(tmp_path / "new", model=out).status().whole_frame
    assert "not an OWL-ViT" in owcl.refuses("export", tiny_vit, "--finder", tiny_vit, "--out", out)


def test_a_vocabulary_is_read_as_people_save_it(tmp_path):
    (file := tmp_path / "names.txt").write_bytes(
        "\ufeff# ours\r\n M8  Schraube \r\n\r\nHAMMER\r\nGrün".encode()
    )
    names = text.vocabulary(file)
    assert names[:3] == ["M8 Schraube", "HAMMER", "Grün"]
    assert "hammer" not in names
    assert len(names) > 2000
    for content, cause in (("Grün".encode("utf-16"), "not UTF-8"), (b"a\nb\x00c", "line 2")):
        file.write_bytes(content)
        with pytest.raises(OwclError, match=cause):
            text.vocabulary(file)


def test_int8_has_its_attention_fused(bundle):
    kinds = [node.op_type for node in onnx.load(bundle.folder / "int8.onnx").graph.node]
    assert (kinds.count("MultiHeadAttention"), kinds.count("Softmax")) == (2, 0)


def test_other_blocks_and_fewer_tokens_make_another_bundle(owcl, tiny_vit, bundle, tmp_path):
    (report,) = owcl("export", tiny_vit, "--block", 2, "--fast", "--out", out := tmp_path / "out")
    assert (report["preprocessing"]["size"], report["is_fast"]) == (24, True)  # 9 patches, of 16
    crops = np.stack([crop(image, 24) for image in CROPS])
    assert_agrees(tiny_vit, Bundle.open(out), [2], crops, interpolate_pos_encoding=True)
    assert report["fingerprint"] != bundle.manifest.fingerprint


def test_no_variant_takes_the_place_of_a_models_plain_bundle():
    variants = [{}, {"blocks": [12]}, {"size": 160}, {"fast": True}, {"finder": "c/d"}]
    assert len({cache_folder("a/b", **variant) for variant in variants}) == len(variants)


def test_a_precision_that_disagrees_is_refused_and_the_old_bundle_stays(owcl, bundle, tmp_path):
    def overflow_fp16(model):
        model.layernorm.weight[:8] *= 1e6

    model = tiny.save_vit(tmp_path / "vit", overflow_fp16)
    out = shutil.copytree(bundle.folder, tmp_path / "out")
    assert "fp16 disagrees" in owcl.run("export", model, "--out", out, status=1).stderr
    assert Bundle.open(out).manifest == bundle.manifest


def test_a_state_takes_another_precision_of_the_same_model(
    owcl, recognizer, tiny_vit, state, tmp_path
):
    recognizer.teach("red", views("red"))
    owcl("export", tiny_vit, "--precision", "fp32", "--out", tmp_path / "fp32")
    assert Recognizer(state, model=tmp_path / "fp32").classify(view("red", 99)).label == "red"


@pytest.mark.parametrize("shape", [("n", 3, 16, 16), (1, 16, 16, 3)])
def test_a_users_own_encoder_is_wrapped(owcl, tmp_path, shape):
    model = tiny.save_onnx(tmp_path / "own.onnx", shape)
    owcl("export", model, "--mean", ".1,.2,.3", "--std", ".5,.6,.7", "--out", tmp_path / "out")
    crops = CROPS[:, ::2, ::2]
    pixels = (crops / 255 - [0.1, 0.2, 0.3]) / [0.5, 0.6, 0.7]
    pixels = pixels.transpose(0, 3, 1, 2) if shape[1] == 3 else pixels
    found = Encoder(Bundle.open(tmp_path / "out")).embed(crops)
    np.testing.assert_allclose(found, pixels.reshape(3, -1) @ tiny.ONNX_WEIGHTS, atol=0.05)


def test_a_users_own_encoder_that_gives_tokens_needs_its_pooling_stated(owcl, tmp_path):
    model = onnx.load(tiny.save_onnx(path := tmp_path / "own.onnx"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([-1, 4, 6]), "shape"))
    model.graph.node.append(onnx.helper.make_node("Reshape", ["y", "shape"], ["tokens"]))
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("tokens", 1, ["n", 4, 6]))
    onnx.save(model, path)
    command = "export", path, "--mean", "0,0,0", "--std", "1,1,1", "--out", tmp_path / "out"
    assert "4 tokens" in owcl.refuses(*command)
    crops, fingerprints = CROPS[:, ::2, ::2], set()
    tokens = (crops.transpose(0, 3, 1, 2).reshape(3, -1) / 255 @ tiny.ONNX_WEIGHTS).reshape(3, 4, 6)
    for pooling, expected in (("first", tokens[:, 0]), ("mean", tokens.mean(axis=1))):
        fingerprints.add(owcl(*command, "--pooling", pooling)[0]["fingerprint"])
        found = Encoder(Bundle.open(tmp_path / "out")).embed(crops)
        np.testing.assert_allclose(unit(found), unit(expected), atol=1e-4)
    assert len(fingerprints) == 2


def test_invalid_input_gives_a_one_line_error(owcl, tmp_path):
    model, out = tiny.save_onnx(tmp_path / "own.onnx"), tmp_path / "out"
    assert "--mean and --std" in owcl.refuses("export", model, "--out", out)
    assert "does not exist" in owcl.refuses("export", tmp_path / "absent", "--out", out)
    assert "is not a bundle" in owcl.refuses("export", model, "--out", tmp_path)
    assert model.exists()
    assert not out.exists()


def test_int8_rounds_weights_that_are_used_twice_and_keeps_one_copy(tmp_path):
    graph, path = Graph(), tmp_path / "int8.onnx"
    weights = graph.constant("weights", np.random.default_rng(0).normal(size=(768, 768)))
    rows = graph.op("Flatten", graph.op("Cast", "images", to=onnx.TensorProto.FLOAT))
    rows = graph.op("MatMul", graph.op("Relu", graph.op("MatMul", rows, weights)), weights)
    precisions.write(graph.finish(images(16), rows, 768), "int8", path)
    assert path.stat().st_size == pytest.approx(768**2, rel=0.1)


def test_int8_leaves_the_pixels_unrounded_where_it_would_agree_too_little(owcl, tmp_path):
    """One huge weight in each column makes the rounding of all the others coarse."""
    weights = tiny.ONNX_WEIGHTS.copy()
    weights[0], weights[16] = 150, -150  # of two pixels that are side by side
    model = tiny.save_onnx(tmp_path / "own.onnx", weights=weights)
    normalised = ["--mean", ".5,.5,.5", "--std", ".5,.5,.5"]
    (report,) = owcl("export", model, *normalised, "--precision", "int8", "--out", tmp_path / "out")
    assert report["models"]["int8"]["agreement"] > 0.9999
