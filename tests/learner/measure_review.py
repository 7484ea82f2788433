"""How often the review finds a wrong name: `python -m tests.learner.measure_review DATA`.

Half of the objects are taught from the teaching sessions. The test sessions then play all of them
with no operator. Embeddings come from `owcl eval`'s cache.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from owcl_calibration.datasets import core50
from owcl_calibration.evaluation import embedded
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.tracker import Tracker
from owcl_stream.protocol import requests
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.services.inference.reporter import SightingReporter
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.sources.core50 import Core50
from owcl_stream.storage.state import State
from owcl_stream.tools.replay import plan

SEEDS = 10
NO_CROP = np.zeros((8, 8, 3), np.uint8)


def second_day(handler, script, takes):
    """Count the named sightings and the review's, and the wrong ones of each."""
    for take in script.teaching:
        views = [requests.View(row.tolist()) for _, row in takes[take]]
        is_last = take == script.teaching[-1]
        handler.answer(requests.Teach(takes[take][0][0], clips=[views], more=not is_last))
    head, truths = handler.learner.head, defaultdict(Counter)
    tracker, reporter = Tracker(handler.learner.bundle), SightingReporter()
    frames = [frame for take in script.scoring for frame in takes[take]]
    verdicts = head.classify(np.stack([row for _, row in frames]))
    for number, ((label, row), verdict) in enumerate(zip(frames, verdicts, strict=True)):
        detection = Detection(crop=NO_CROP, embedding=row, verdict=verdict)
        (track,) = tracker.update(Detections("camera", number, number / 10, objects=[detection]))
        track.votes.add(detection, head)
        truths[track.id][label] += 1
        for sighting in reporter.update(tracker.tracks if frames[number + 1 :] else []):
            handler.record.put(sighting)
    counts = Counter()
    for kind, request in (
        ("named", requests.ListSeen(status="known", limit=requests.MAX_PAGE)),
        ("in the review", requests.ListToReview()),
    ):
        for each in handler.answer(request).sightings:
            counts[kind] += 1
            counts[f"{kind} and wrong"] += truths[each.id].most_common(1)[0][0] != each.called
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    root, bundle = parser.parse_args().root, locate.bundle(DEFAULT_MODEL)
    data, _ = embedded.embed(root.name, core50.load(root, "object", (), ()), Encoder(bundle))
    takes, totals = defaultdict(list), Counter()
    for picture, row in zip(data.pictures, data.embeddings, strict=True):
        takes[picture.take].append((picture.label, row))
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            binding.bind(state := State(folder), bundle, whole_frame=True)
            script = plan.make(Core50(root), "object", (), (), seed)
            totals.update(second_day(RequestHandler(state), script, takes))
    print(dict(totals))
