"""HoliTrans's fine-tuning: once, under a linear head that is then thrown away."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.transforms import v2

from owcl_calibration.datasets.picture import Picture
from owcl_calibration.export.vit import TorchEncoder
from owcl_calibration.training import adapters, loop
from owcl_stream.domain.arrays import Ints
from owcl_stream.tools.jobs import Adapter, Recipe

_PAPER = Recipe(epochs=20, batch=48, learning_rate=0.01)


def finetune(
    frozen: TorchEncoder, method: Adapter, pictures: Sequence[Picture], run: loop.Run
) -> tuple[TorchEncoder, list[float]]:
    """The tuned encoder, and each epoch's loss."""
    run.reseed(method)
    encoder = adapters.attach(frozen, method).to(run.device)
    names, places = np.unique([one.label for one in pictures], return_inverse=True)
    targets = torch.from_numpy(places).to(run.device)
    head = nn.Linear(encoder.width * len(encoder.joined), len(names)).to(run.device)
    nn.init.zeros_(head.weight)  # a random head would pull the model about at first
    augment = v2.Compose([v2.RandomResizedCrop(encoder.size), v2.RandomHorizontalFlip()])

    def loss(batch: Ints) -> Tensor:
        images = loop.readers.map(Picture.image, [pictures[at] for at in batch])
        views = torch.stack([augment(torch.tensor(one).permute(2, 0, 1)) for one in images])
        embeddings = encoder(views.permute(0, 2, 3, 1).to(run.device))
        return functional.cross_entropy(head(embeddings * encoder.gain), targets[batch])

    trained = [one for one in (*encoder.parameters(), *head.parameters()) if one.requires_grad]
    optimiser = torch.optim.SGD(trained, momentum=0.9, weight_decay=0.0005)
    return encoder, loop.train(method, optimiser, loss, len(pictures), _PAPER, run)
