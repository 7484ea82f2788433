"""HoliTrans's fine-tuning: on the first task only, with a temporary linear head."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.transforms import v2

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.training import adapters, loop
from owcl_calibration.training.torch_encoder import TorchEncoder
from owcl_stream.domain.arrays import Image, Ints
from owcl_stream.perception.crops import padded
from owcl_stream.tools.jobs import Adapter, Recipe

_PAPER_RECIPE = Recipe(epochs=20, batch=48, learning_rate=0.01)
_CROP_AREAS = (0.05, 1.0)  # as in the authors' code


def finetune(
    frozen: TorchEncoder, method: Adapter, pictures: Sequence[Picture], run: loop.TrainingRun
) -> tuple[TorchEncoder, list[float]]:
    """The tuned encoder, and each epoch's loss."""
    run.reseed(method)
    encoder = adapters.attach(frozen, method).to(run.device).train()
    names, indices = np.unique([picture.label for picture in pictures], return_inverse=True)
    targets = torch.from_numpy(indices).to(run.device)
    head = nn.Linear(encoder.width * len(encoder.blocks), len(names)).to(run.device)
    nn.init.zeros_(head.weight)  # a random head would send noisy gradients into the model
    augment = v2.Compose(
        [v2.RandomResizedCrop(encoder.size, _CROP_AREAS), v2.RandomHorizontalFlip()]
    )

    def read(picture: Picture) -> Image:
        return padded(picture.image(), encoder.size) if run.mode == "padded" else picture.image()

    def loss(batch: Ints) -> Tensor:
        images = loop.readers.map(read, [pictures[index] for index in batch])
        views = torch.stack([augment(torch.tensor(image).permute(2, 0, 1)) for image in images])
        embeddings = encoder(views.permute(0, 2, 3, 1).to(run.device))
        return functional.cross_entropy(head(embeddings * encoder.gain), targets[batch])

    trained = [p for p in (*encoder.parameters(), *head.parameters()) if p.requires_grad]
    optimiser = torch.optim.SGD(trained, momentum=0.9, weight_decay=0.0005)
    losses = loop.train(method, optimiser, loss, len(pictures), _PAPER_RECIPE, run)
    return encoder.eval(), losses
