"""Reading a transformer from its safetensors, on Hugging Face or in a folder."""

import hashlib
import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import huggingface_hub
import numpy as np
import onnx  # noqa: F401  (it registers bfloat16 with NumPy)
from huggingface_hub.utils.tqdm import disable_progress_bars
from safetensors import SafetensorError, safe_open

from owcl_calibration.export import timm
from owcl_calibration.export.transformer import Gelu, Transformer, scale_outputs
from owcl_stream.domain.arrays import Floats
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.runtime.bundle import DEFAULT_FINDER, Preprocessing

# By model type: the layer norms' epsilon and the activation, where its configuration omits them.
_DEFAULTS = {
    "vit": (1e-12, "gelu"),
    "dinov2": (1e-6, "gelu"),
    "siglip": (1e-6, "gelu_pytorch_tanh"),
    "siglip_vision_model": (1e-6, "gelu_pytorch_tanh"),
    "owlvit": (1e-5, "quick_gelu"),
}
_GELU: dict[str, Gelu] = {"gelu": "none", "gelu_pytorch_tanh": "tanh", "quick_gelu": "sigmoid"}
_IMAGE_TENSOR = re.compile(
    r"(?:(?:vit|dinov2|vision_model)\.)?((?:embeddings|encoder|(?:post_)?layernorm|head)\..*)"
)
_TEXT_TENSOR = re.compile(r"text_model\.(.*)")
_DETECTOR_TENSOR = re.compile(r"(?:owlvit\.vision_model\.|(?!owlvit))(?!.*position_ids)(.*)")
_RENAMES = (  # applied in turn
    (r"^encoder\.layers?\.", "blocks."),
    (r"^head\.(?=weight|bias)", "projection."),
    (r"^head\.layernorm", "pool.norm2"),
    (r"^head\.", "pool."),
    (r"^(post_layernorm|layernorm|final_layer_norm)", "norm"),
    (r"layernorm_before|layer_norm1", "norm1"),
    (r"layernorm_after|layer_norm2", "norm2"),
    (r"attention\.attention\.", ""),
    (r"self_attn\.q_proj", "query"),
    (r"self_attn\.k_proj", "key"),
    (r"self_attn\.v_proj", "value"),
    (r"attention\.output\.dense|(self_attn|attention)\.out_proj", "out"),
    (r"intermediate\.dense|mlp\.fc1", "up"),
    (r"output\.dense|mlp\.fc2", "down"),
    (r"^embeddings\.patch_embedding(s\.projection)?", "patches"),
    (r"^embeddings\.position_embedding.*", "positions"),
    (r"^embeddings\.token_embedding\.weight", "words"),
)


class Checkpoint:
    """The weights are downloaded only after the configuration has been accepted."""

    def __init__(self, model: str, is_finder: bool = False) -> None:
        self.model = model
        self.origin = str(Path(model).resolve()) if Path(model).is_dir() else model
        self.folder = self._fetch("*config.json")
        self._config = self.json("config.json")
        self._is_timm = timm.is_plain_vit(self._config)
        if self._is_timm:
            self._config = timm.vit_config(self._config)
        self.kind = str(self._config.get("model_type"))
        vision = self._config.get("vision_config", self._config)
        is_gelu = vision.get("hidden_act", "gelu") in ("gelu", "gelu_pytorch_tanh")
        if is_finder:
            if self.kind != "owlvit":
                raise OwclError(f"{model} is not an OWL-ViT", f"use --finder {DEFAULT_FINDER}")
        elif self.kind not in _DEFAULTS or not is_gelu or vision.get("use_swiglu_ffn"):
            hint = "save it as ONNX yourself, and give that file to `owcl export`"
            raise OwclError(f"{model} is not a ViT, DINOv2 or SigLIP with GELU", hint)
        self._fetch(
            "model*.safetensors", "tokenizer.json", *["vocab.json", "merges.txt"] * is_finder
        )
        self._files = sorted(self.folder.glob("model*.safetensors"))
        if not self._files:
            hint = "load it in transformers, and write it with save_pretrained"
            raise OwclError(f"{model} has no model.safetensors", hint, "not_found")

    def json(self, name: str) -> dict[str, Any]:
        try:
            return json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError) as error:
            cause = f"{name} of {self.model} cannot be read ({reason(error)})"
            raise OwclError(cause, "check the model's name or path", "not_found") from None

    def image_encoder(self) -> tuple[Transformer, str]:
        """The encoder at the size that it was trained at, and the hash of its weights."""
        if self._is_timm:
            tensors = timm.vit_tensors(self._tensors(timm.TENSOR))
        else:
            tensors = self._tensors(_IMAGE_TENSOR)
        if self.kind == "vit":
            tensors.pop("embeddings.mask_token", None)  # left from masked pre-training
        digest = weights_sha256(tensors.values())
        tensors.pop("embeddings.mask_token", None)
        encoder = self._transformer(tensors, self._config.get("vision_config", self._config))
        tensors = encoder.tensors
        tensors["patches.weight"] = _patch_matrix(tensors["patches.weight"])
        first = tensors.pop("embeddings.cls_token", np.zeros((1, 0, encoder.width), np.float32))
        offset, count = tensors["offset"], first.shape[1]
        parts = offset[:, :count] + first, offset[:, count:] + tensors.pop("patches.bias")
        tensors["offset"] = np.concatenate(parts, axis=1)
        if not count:
            _split_pooling(encoder)
        return encoder, digest

    def detector(self) -> tuple[Transformer, Transformer, str]:
        """An OWL-ViT's image encoder with its heads, its text encoder, and the former's hash."""
        tensors = self._tensors(_DETECTOR_TENSOR)
        digest = weights_sha256(tensors.values())
        image = self._transformer(tensors, self._config["vision_config"])
        projection, offset = image.tensors["patches.weight"], image.tensors["offset"]
        image.tensors["patches.weight"] = _patch_matrix(projection)
        offset[0, 0] += image.tensors.pop("embeddings.class_embedding")
        words = self._tensors(re.compile(r"owlvit\.(?:text_model\.|text_(?=projection))(.*)"))
        config = {"num_attention_heads": 8} | self._config["text_config"]
        return image, self._transformer(words, config), digest

    @property
    def has_text_encoder(self) -> bool:
        return self.kind == "siglip" and (self.folder / "tokenizer.json").exists()

    def logit_scale(self) -> float:
        return np.exp(self._tensors(re.compile("(logit_scale)"))["logit_scale"]).item()

    def text_encoder(self) -> Transformer:
        return self._transformer(self._tensors(_TEXT_TENSOR), self._config.get("text_config", {}))

    def preprocessing(self, encoder: Transformer) -> Preprocessing:
        config = self._config if self._is_timm else self.json("preprocessor_config.json")
        size = encoder.patch * _grid(encoder)
        if self.kind == "dinov2":  # it is trained at a larger size than it is used at
            sizes = config["crop_size" if config.get("do_center_crop") else "size"]
            size = sizes if isinstance(sizes, int) else min(filter(None, sizes.values()))
        if not config.get("do_normalize", True):
            return Preprocessing(size, (0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
        mean, std = (config.get(key, [0.5] * 3) for key in ("image_mean", "image_std"))
        return Preprocessing(size, tuple(mean), tuple(std))

    def _fetch(self, *patterns: str) -> Path:
        if Path(self.model).is_dir():
            return Path(self.model)
        if not sys.stderr.isatty():
            disable_progress_bars()
        try:
            return Path(huggingface_hub.snapshot_download(self.model, allow_patterns=[*patterns]))
        except Exception as error:  # the hub's and its HTTP client's have no common base
            hint = "check its name and the connection to huggingface.co, or copy a bundle here"
            cause = f"{self.model} cannot be downloaded ({reason(error)})"
            raise OwclError(cause, hint, "not_found") from None

    def _tensors(self, wanted: re.Pattern[str]) -> dict[str, Floats]:
        tensors = {}
        for path in self._files:
            try:
                with safe_open(path, "numpy") as file:
                    for match in filter(None, map(wanted.fullmatch, file.keys())):
                        tensors[match[1]] = np.asarray(file.get_tensor(match[0]), np.float32)
            except SafetensorError as error:
                cause = f"{path.resolve()} is damaged ({reason(error)})"
                raise OwclError(cause, "delete it, and download it again", "damaged") from None
        return tensors

    def _transformer(self, stored: dict[str, Floats], config: dict[str, Any]) -> Transformer:
        tensors = {_renamed(name): tensor for name, tensor in stored.items()}
        if not {"positions", "norm.weight", "blocks.0.query.weight"} <= tensors.keys():
            hint = "save it as ONNX yourself, and give that file to `owcl export`"
            raise OwclError(f"the weights of {self.model} are not those of a {self.kind}", hint)
        positions = tensors.pop("positions")
        tensors["offset"] = positions.reshape(1, *positions.shape[-2:])
        heads, (epsilon, activation) = config.get("num_attention_heads", 12), _DEFAULTS[self.kind]
        for up in [name for name in tensors if name.endswith(".up.weight")]:
            block = up.removesuffix(".up.weight")
            tensors[f"{block}.gain"] = np.ones(len(tensors[up]), np.float32)
            scale_outputs(tensors, f"{block}.query", (positions.shape[-1] / heads) ** -0.5)
            for number, layer in ((1, "out"), (2, "down")):
                if (name := f"{block}.layer_scale{number}.lambda1") in tensors:
                    scale_outputs(tensors, f"{block}.{layer}", tensors.pop(name))
        epsilon = config.get("layer_norm_eps", epsilon)
        return Transformer(tensors, heads, epsilon, _GELU[config.get("hidden_act", activation)])


def resize(encoder: Transformer, size: int) -> None:
    """Interpolate the positions for images of this size: bicubically, as transformers does."""
    offset, old, new = encoder.tensors["offset"], _grid(encoder), size // encoder.patch
    matrix = cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=cv2.INTER_CUBIC)
    first, positions = np.split(offset, [int(encoder.has_class_token)], axis=1)
    grid = np.einsum(
        "ay,bx,yxw->abw", matrix, matrix, positions.reshape(old, old, -1), optimize=True
    )
    encoder.tensors["offset"] = np.concatenate([first, grid.reshape(1, new * new, -1)], axis=1)


def weights_sha256(tensors: Iterable[Floats]) -> str:
    """Hash the weights, ignoring their names and order, which vary with transformers' version."""
    digests = [hashlib.sha256(tensor.tobytes()).digest() for tensor in tensors]
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def _patch_matrix(kernel: Floats) -> Floats:
    """A convolution's kernel (W, 3, patch, patch), as a matrix for patches with channels last."""
    return kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _grid(encoder: Transformer) -> int:
    """The number of patches along a side."""
    return round((encoder.tensors["offset"].shape[1] - encoder.has_class_token) ** 0.5)


def _split_pooling(encoder: Transformer) -> None:
    """Give the attention pooling the layers of a block. Its first norm is the final norm."""
    tensors = encoder.tensors
    for part in ("weight", "bias"):
        layers = np.split(tensors.pop(f"pool.attention.in_proj_{part}"), 3)
        names = (f"pool.{layer}.{part}" for layer in ("query", "key", "value"))
        tensors.update(zip(names, layers, strict=True))
        tensors[f"pool.norm1.{part}"] = tensors[f"norm.{part}"]
    weight, bias = tensors.pop("pool.query.weight"), tensors.pop("pool.query.bias")
    scale = (encoder.width / encoder.heads) ** -0.5
    tensors["pool.probe"] = (tensors["pool.probe"] @ weight.T + bias) * scale
