"""Predictions made by hand, for the tests of what consumes them."""

from owcl_stream.domain.events import DetectedObject, Prediction


def prediction(source, status="unknown", label=None, **fields):
    verdict = {"status": status, "label": label, "steady_status": status, "steady_label": label}
    others = {"frame": 0, "nearest": None, "score": 0.0, "threshold": 1.0, "sighting": "a"}
    others |= {"head_version": 1, "reused": False, "captured_at": 12.5, "latency_ms": 1.0}
    others |= {"file": None, "unknown": status == "unknown"}
    return Prediction(source, **verdict | others | fields)


def found(sighting, label=None, zones=(), status=None, box=None, score=0.0):
    """An object. The sighting is one letter, and each letter has a place of its own by default."""
    status, x = status or ("known" if label else "unknown"), 20 * ord(sighting)
    box = box or (x, 0, x + 10, 10)
    return DetectedObject(box, label, status, label, score, 0.5, sighting, label, status, [*zones])


def frame(*objects, source="cam", **fields):
    if not objects:
        return prediction(source, "empty", sighting="", **fields)
    main = objects[0]
    fields |= {"sighting": main.sighting, "objects": [*objects]}
    return prediction(source, main.status, main.label, **fields)
