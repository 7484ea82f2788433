"""`make head-settings`: fit the head to each named encoder, and write the file that owcl ships.

It also prints how well the general settings suit an encoder that they were not fitted on.
"""

import os
import statistics
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from owcl_calibration.head_fitting import fitting, pictures, regression
from owcl_stream.head.settings import HeadSettings
from owcl_stream.perception.encoder import Encoder
from owcl_stream.runtime import locate, shipped
from owcl_stream.runtime.bundle import DEFAULT_MODEL, PAPER_MODEL
from tests import scenes

# Each model, with its size if that is not its own.
MODELS = [
    (DEFAULT_MODEL, None),
    (DEFAULT_MODEL, 160),  # as with --fast
    ("google/siglip2-base-patch16-224", None),
    (PAPER_MODEL, None),
    ("facebook/dinov2-small", None),
]
MAX_CLASSES, MAX_IMAGES = 40, 20  # of a set and a class, for all but the default bundle
FILE = Path(shipped.__file__).with_name("head_settings.json")


def folders(data, scratch):
    """The five data sets, of which two are crops that are written below `scratch`."""
    crops = [scenes.write_crops(data / "scenes" / name, scratch / name) for name in scenes.SETS]
    return [data / "handheld", data / "turntable", data / "cifar100", *crops]


def general(fitted):
    """For any other encoder: the median of each choice, and the mean of each fitted number.

    The unlabelled weight is the least, as a higher one can make a scene's objects look taught.
    """
    fields = {"fitted_on": fitted[0].fitted_on}
    for name in ("penalty", "shrinkage"):
        fields[name] = statistics.median_low(getattr(settings, name) for settings in fitted)
    fields["unlabelled_weight"] = min(settings.unlabelled_weight for settings in fitted)
    for name in ("coefficients", "per_adaptation", "limits", "words"):
        if parts := [part for settings in fitted if (part := getattr(settings, name))]:
            means = np.mean(list(map(msgspec.structs.astuple, parts)), axis=0)
            fields[name] = type(parts[0])(*means.round(3).tolist())
    return HeadSettings(**fields)


def figures(sets, settings):
    """Recall, unknowns rejected and calibration error, over the episodes of all sets."""
    rows = regression.join(pictures.rows(own.data, settings, "plain") for own in sets)
    coefficients = np.array(msgspec.structs.astuple(settings.coefficients))
    return np.round(rows.figures(np.pad(coefficients, (0, len(coefficients)))), 3)


def main(data, scratch):
    threadpool_limits(1)
    paths, fitted = folders(data, scratch), []
    for model, size in MODELS:
        bundle = locate.stock(model, size=size)
        limits = (None, None) if (model, size) == MODELS[0] else (MAX_CLASSES, MAX_IMAGES)
        sets = fitting.load(paths, Encoder(bundle), *limits)
        fit = fitting.HeadFit(sets)
        fitted.append((bundle.manifest, sets, fit.settings()))
        for number, own in enumerate(sets):
            print(
                f"{bundle.folder.name} without {own.data.name}: {np.round(fit.left_out(number), 3)}"
            )
    by_fingerprint = {manifest.fingerprint: settings for manifest, _, settings in fitted}
    contents = shipped.ShippedSettings(general(list(by_fingerprint.values())), by_fingerprint)
    FILE.write_bytes(msgspec.json.format(msgspec.json.encode(contents)) + b"\n")
    for manifest, sets, own in fitted[-2:]:
        others = general([settings for *_, settings in fitted if settings is not own])
        print(f"{manifest.origin}: own {figures(sets, own)}, general {figures(sets, others)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(os.environ["OWCL_TEST_DATA"]), Path(folder))
