"""A prediction as ROS 2 messages. `docs/ros.md` describes their fields."""

import math

from owcl_stream.domain.events import DetectedObject, Prediction, Stamp
from owcl_stream.sources.ros import dds, vision_msgs

_MAX_TIME_NS = 2**31 * 10**9  # the limit of a ROS header
_NO_POSE = vision_msgs.PoseWithCovariance(
    vision_msgs.Pose(vision_msgs.Point(0, 0, 0), vision_msgs.Quaternion(0, 0, 0, 1)),
    [0.0] * 36,  # type: ignore[arg-type]
)


def classification(prediction: Prediction) -> vision_msgs.Classification:
    """The verdict on the main object."""
    has_result = prediction.status in ("known", "unknown")
    results = [_hypothesis(prediction, prediction.threshold)] if has_result else []
    return vision_msgs.Classification(_header(prediction), results)  # type: ignore[arg-type]


def detections(prediction: Prediction) -> vision_msgs.Detection2DArray:
    """The objects. Ignored ones are left out, as most nodes expect a result in each detection."""
    header = _header(prediction)
    objects = [
        _detection(found, header, prediction.threshold)
        for found in prediction.objects
        if found.status != "ignored"
    ]
    return vision_msgs.Detection2DArray(header, objects)  # type: ignore[arg-type]


def _detection(
    found: DetectedObject, header: dds.Header, threshold: float
) -> vision_msgs.Detection2D:
    x0, y0, x1, y1 = found.box
    centre = vision_msgs.Pose2D(vision_msgs.Point2D((x0 + x1) / 2, (y0 + y1) / 2), theta=0)
    box = vision_msgs.BoundingBox2D(centre, x1 - x0, y1 - y0)
    results = [vision_msgs.ObjectHypothesisWithPose(_hypothesis(found, threshold), _NO_POSE)]
    return vision_msgs.Detection2D(header, results, box, found.sighting)  # type: ignore[arg-type]


def _hypothesis(
    verdict: Prediction | DetectedObject, threshold: float
) -> vision_msgs.ObjectHypothesis:
    """An empty class id means unknown, as no class has an empty name."""
    score = (1 + math.tanh((verdict.score - threshold) / 2)) / 2  # from 0 to 1
    return vision_msgs.ObjectHypothesis(verdict.label or "", score)


def _header(prediction: Prediction) -> dds.Header:
    stamp = prediction.stamp or Stamp(round(prediction.captured_at * 1e9), prediction.source)
    time_ns = stamp.time_ns if abs(stamp.time_ns) < _MAX_TIME_NS else 0
    return dds.Header(dds.Time(*divmod(time_ns, 10**9)), stamp.frame_id)
