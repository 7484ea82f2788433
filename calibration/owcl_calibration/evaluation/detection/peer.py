"""The peer: OWL-ViT's own image-guided detection in transformers, given the same taught boxes."""

import math
from pathlib import Path

import torch
import torchvision
import transformers
from torch import Tensor

from owcl_calibration.evaluation.detection.metrics import Boxes, ScoredBox
from owcl_calibration.evaluation.detection.protocol import (
    DetectionProtocol,
    TaughtBox,
    in_pixels,
    load_image,
)
from owcl_calibration.training.loop import torch_device
from owcl_stream.domain.arrays import Image
from owcl_stream.runtime.selection import Device
from owcl_stream.tools import output

# Those of the example in transformers' documentation of `image_guided_detection`.
THRESHOLD, _NMS_IOU = 0.6, 0.3
_MAX_BOXES = 100  # as in COCO's evaluation


class ImageGuidedDetector:
    """The steps of `image_guided_detection`, with each image encoded only once.

    Its post-processing is repeated here, because that of transformers drops the labels, and
    scales the scores by each image's best, which would lower AP.
    """

    def __init__(self, checkpoint: Path, device: Device) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._device = torch_device(device)
        self._processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)
        model = transformers.OwlViTForObjectDetection.from_pretrained(checkpoint)
        self._model = model.eval().to(self._device)

    @torch.inference_mode()
    def run(self, protocol: DetectionProtocol) -> list[Boxes]:
        """The boxes of every scored image, for each set of taught classes."""
        runs: list[Boxes] = [[] for _ in protocol.class_sets]
        with output.progress() as bar:
            classes = bar.track(protocol.taught.items(), description="teaching OWL-ViT")
            queries = {label: self._query(boxes) for label, boxes in classes}
            for entry in bar.track(protocol.scored, description="scoring OWL-ViT"):
                tokens, grid = self._features(load_image(entry.path))
                centred = self._model.box_predictor(tokens, grid)[0]
                corners = torchvision.ops.box_convert(centred, "cxcywh", "xyxy")
                for boxes, names in zip(runs, protocol.class_sets, strict=True):
                    chosen = torch.stack([queries[name] for name in names])[None]
                    logits, _ = self._model.class_predictor(tokens, chosen)
                    boxes.append(_best_boxes(corners, logits[0], names))
        return runs

    def _query(self, taught: list[TaughtBox]) -> Tensor:
        """The mean of the crops' query embeddings, as in the few-shot method of OWL-ViT's paper."""
        embeddings = []
        for example in taught:
            image = load_image(example.path)
            x0, y0, x1, y1 = in_pixels(example.box, image)
            crop = image[int(y0) : math.ceil(y1), int(x0) : math.ceil(x1)]
            embeddings.append(self._model.embed_image_query(*self._features(crop))[0].flatten())
        return torch.nn.functional.normalize(torch.stack(embeddings)).mean(dim=0)

    def _features(self, image: Image) -> tuple[Tensor, Tensor]:
        """The patches' tokens, as (1, P, D) and as (1, rows, columns, D)."""
        layout = {"input_data_format": "channels_last"}  # a crop may be three pixels high
        inputs = self._processor(images=image.copy(), return_tensors="pt", **layout)
        grid, _ = self._model.image_embedder(inputs["pixel_values"].to(self._device))
        return grid.flatten(1, 2), grid


def _best_boxes(corners: Tensor, logits: Tensor, names: list[str]) -> list[ScoredBox]:
    """(P, 4), (P, classes). Boxes are ranked by their logit, as its sigmoid often rounds to 1."""
    scores, classes = logits.max(dim=1)
    return [
        ScoredBox(
            tuple(corners[index].clip(0, 1).tolist()),
            names[classes[index]],
            float(scores[index]),
            bool(scores[index].sigmoid() >= THRESHOLD),
        )
        for index in torchvision.ops.nms(corners, scores, _NMS_IOU)[:_MAX_BOXES]
    ]
