"""Models small enough for quick tests. Their weights are random, so they see little but colour."""

import json
import string

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.things import COLOURS, view

TEXT_LENGTH = 16
SIZE, WIDTH = 32, 64  # the embedding joins two blocks of half that
_SHAPE = {
    "hidden_size": WIDTH // 2,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "patch_size": 8,
}


def save_vit(folder, modify=None):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.ViTConfig(image_size=SIZE, intermediate_size=128, **_SHAPE)
    model = transformers.ViTModel(config, add_pooling_layer=False)
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if weights.ndim == 2:
                weights.normal_(0, 0.1)
            elif name.endswith("bias"):
                weights.normal_(0, 0.02)
        if modify:
            modify(model)
    model.save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": SIZE, "width": SIZE}).save_pretrained(folder)
    return folder


def save_dinov2(folder):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.Dinov2Config(image_size=64, layerscale_value=0.7, **_SHAPE)
    transformers.Dinov2Model(config).save_pretrained(folder)
    transformers.BitImageProcessor(crop_size={"height": SIZE, "width": SIZE}).save_pretrained(
        folder
    )
    return folder


def save_siglip(folder):
    """Its text encoder is fitted so that each colour's name matches that colour's pictures."""
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    words = ["<pad>", "<unk>", *COLOURS]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: id for id, word in enumerate(words)}, "<unk>")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    shape = {**_SHAPE, "intermediate_size": 128}
    text = {**shape, "vocab_size": len(words), "max_position_embeddings": TEXT_LENGTH}
    text |= {"bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
    config = transformers.SiglipConfig(text_config=text, vision_config=shape | {"image_size": SIZE})
    model = transformers.SiglipModel(config).eval()
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if name.endswith("bias"):
                weights.normal_(0, 0.02)
        model.logit_scale.fill_(np.log(100))
        images = torch.tensor(np.stack([view(name)[::2, ::2] for name in COLOURS])) / 127.5 - 1
        pooled = model.vision_model(images.permute(0, 3, 1, 2)).pooler_output
        targets = torch.nn.functional.normalize(torch.cat([pooled, pooled.mean(0, keepdim=True)]))
        targets[-1] *= 0.9  # any other words describe the average picture, though not exactly
        targets[-1] += 0.4 * torch.linalg.svd(targets).Vh[-1]
        prompts = [prompt_ids(tokenizer, name) for name in (*COLOURS, "thing")]
        last = model.text_model(torch.tensor(prompts)).last_hidden_state[:, -1]
        model.text_model.head.weight.copy_((torch.linalg.pinv(last) @ targets).T)
        model.text_model.head.bias.zero_()
    model.save_pretrained(folder)
    transformers.SiglipImageProcessor(size={"height": SIZE, "width": SIZE}).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"pad_token": "<pad>"}')
    return folder


def save_owlvit(folder):
    """Its tokenizer spells each word out, so that the prompts differ in length."""
    import torch
    import transformers

    torch.manual_seed(0)
    letters = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    vocabulary = {
        word: id for id, word in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])
    }
    shape = {**_SHAPE, "intermediate_size": 128}
    text = {**shape, "vocab_size": len(vocabulary), "max_position_embeddings": 24}
    config = transformers.OwlViTConfig(
        text_config=text, vision_config=shape | {"image_size": SIZE}, projection_dim=WIDTH // 2
    )
    model = transformers.OwlViTForObjectDetection(config)
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if weights.ndim > 1 or name.endswith("bias"):
                weights.normal_(0, 0.1)
    model.save_pretrained(folder)
    transformers.OwlViTImageProcessor(size={"height": SIZE, "width": SIZE}).save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return folder


def prompt_ids(tokenizer, name):
    ids = tokenizer.encode(f"this is a photo of a {name}.").ids
    return ids + [0] * (TEXT_LENGTH - len(ids))


ONNX_WEIGHTS = np.random.default_rng(0).normal(size=(3 * 16 * 16, 24)).astype(np.float32)


def save_onnx(path, shape=("n", 3, 16, 16), weights=ONNX_WEIGHTS):
    """A linear encoder, as a user's own model."""
    graph = helper.make_graph(
        [helper.make_node("Flatten", ["x"], ["f"]), helper.make_node("MatMul", ["f", "w"], ["y"])],
        "own",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [shape[0], 24])],
        [numpy_helper.from_array(weights, "w")],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path
