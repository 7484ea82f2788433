"""The default model on real images. The long ones print the figures in the docs."""

import random
import re
import statistics

import numpy as np
import pytest

from owcl_stream import Recognizer
from owcl_stream.backbone.preprocess import crop
from owcl_stream.backbone.session import Backbone
from owcl_stream.sources import images
from owcl_stream.wire.headfile import read
from tests.command import Owcl


def test_the_demo_flags_learns_and_recognises(default_bundle):
    story = Owcl().run("demo").stdout
    shares = [int(some) / int(of) for some, of in re.findall(r"(\d+) of (\d+) frames", story)]
    assert len(shares) == 2
    assert min(shares) > 0.9
    assert "2 labels took effect" in story
    assert "run --source 0" in story


@pytest.mark.long
def test_five_handheld_cartons_from_ten_photos_each(data, default_bundle, tmp_path):
    backbone = Backbone(default_bundle)

    def embed(files):
        return backbone.embed([crop(images.decode(f, f.name), backbone.size) for f in files])

    tests = sorted((data / "handheld" / "test").glob("*/*.jpg"))
    truth, embeddings = np.array([file.parent.name for file in tests]), embed(tests)
    means = {"checked": [], "published": []}
    for seed in range(8):
        draw, state = random.Random(seed), tmp_path / str(seed)
        taught = draw.sample(sorted(set(truth.tolist())), 5)
        recognizer = Recognizer(state, model=default_bundle.folder)
        for name in taught:
            photos = draw.sample(sorted((data / "handheld" / "train" / name).glob("*.jpg")), 10)
            recognizer.teach(name, [photo.read_bytes() for photo in photos])
        for kind, found in means.items():
            Recognizer(state, head=kind)
            labels = np.array(
                [one.label or "" for one in read(state / "head.npz").classify(embeddings)]
            )
            known = np.isin(truth, taught)
            found.append(
                float(np.mean(labels[known] == truth[known]) + np.mean(labels[~known] == "")) / 2
            )
    for kind, found in means.items():
        print(f"\n{kind}: {statistics.fmean(found):.3f} ({min(found):.3f} to {max(found):.3f})")
    assert statistics.fmean(means["checked"]) >= 0.73


@pytest.mark.long
def test_the_turntable_replay_beats_flagging_everything(data, default_bundle):
    (report,) = Owcl()("replay", data / "turntable", "--operator", "auto")
    print(report)
    assert report["mean"] >= 0.55


def test_real_core50_frames_replay_to_a_report(data, default_bundle):
    (report,) = Owcl()("replay", data / "core50-sample", "--operator", "auto")
    print(report)
    assert report["known_frames"] + report["unknown_frames"] == 20
    assert report["labels_spent"] > 0
