import threading

import pytest
from cyclonedds.core import Policy

from owcl_stream import OwclError
from owcl_stream.domain.events import Stamp
from owcl_stream.services.bridges.ros.__main__ import publish
from owcl_stream.services.bridges.ros.messages import classification, detections
from owcl_stream.services.settings import RosSettings
from owcl_stream.sources.ros import dds, vision_msgs
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.tools.run import bridging
from tests import ros
from tests.command import eventually
from tests.predictions import found, frame


def test_unknown_and_ignored_differ_from_every_class(inference):
    def results(*verdict, score):
        message = classification(inference.prediction("cam", *verdict, score=score))
        decoded = ros.TYPES.deserialize_cdr(message.serialize(), ros.CLASSIFICATION)
        return [(one.class_id, round(one.score, 3)) for one in decoded.results]

    assert results("known", "unknown", score=1) == [("unknown", 0.5)]
    assert results("known", "Tässe", score=2) == [("Tässe", 0.731)]
    assert results("unknown", score=0) == [("", 0.269)]
    assert results("unknown", score=-1e9) == [("", 0)]
    assert results("ignored", score=3) == []
    assert results("empty", score=0) == []


def test_a_node_gets_each_objects_box_id_and_verdict(state, inference):
    objects = [
        found("a", "Tässe", box=(10, 20, 40, 30), score=2),
        found("b", status="ignored"),
        found("c", box=(0, 0, 5, 8), score=0),
    ]
    stamp, stopping = Stamp(1_700_000_000_000_000_001, "eye"), threading.Event()
    inference.repeats = [frame(*objects, stamp=stamp), frame()]
    listener = ros.Listener("/seen/detections", ros.DETECTIONS)
    settings = RosSettings(str(state), {"cam": "/seen"})
    (bridge := threading.Thread(target=publish, args=(settings, stopping))).start()
    try:
        eventually(lambda: len(listener.heard()) > 1)
    finally:
        stopping.set()
        bridge.join()
    empty, full = sorted(listener.heard()[:2], key=lambda message: len(message.detections))
    assert empty.detections == []
    rows = []
    for detection in full.detections:
        assert detection.header == full.header == ros.header(stamp.time_ns, "eye")
        (result,), box = detection.results, detection.bbox
        assert (result.pose.pose.orientation.w, box.center.theta) == (1, 0)
        place = (box.center.position.x, box.center.position.y, box.size_x, box.size_y)
        verdict = result.hypothesis
        rows.append((detection.id, verdict.class_id, round(verdict.score, 3), place))
    assert rows == [("a", "Tässe", 0.731, (25, 25, 30, 10)), ("c", "", 0.269, (2.5, 4, 5, 8))]


@pytest.mark.parametrize(
    ("stamp", "header"),
    [
        (Stamp(1_700_000_000_999_999_999, "eye"), ros.header(1_700_000_000_999_999_999, "eye")),
        (Stamp(0), ros.header(0, "")),
        (None, ros.header(12_500_000_000, "cam")),
        (Stamp(2**62, "eye"), ros.header(0, "eye")),
    ],
)
def test_the_header_is_copied_from_the_image_or_generated(stamp, header, inference):
    for convert, kind in ((classification, ros.CLASSIFICATION), (detections, ros.DETECTIONS)):
        message = convert(inference.prediction("cam", stamp=stamp))
        assert ros.TYPES.deserialize_cdr(message.serialize(), kind).header == header


@pytest.mark.parametrize("name", [ros.IMAGE, ros.COMPRESSED, ros.CLASSIFICATION, ros.DETECTIONS])
def test_each_type_has_the_hash_of_its_definition(name):
    module = vision_msgs if name.startswith("vision_msgs") else dds
    qos = dds.qos(getattr(module, name.split("/")[-1]), depth=1)
    assert qos[Policy.Userdata].data.decode() == f"typehash={ros.TYPES.hash_rihs01(name)};"


def test_sources_share_a_topic_or_have_one_each(state):
    def topics(*given):
        return bridging.bridges(
            State(state), "r2", [SourceSpec("ros:a")] * 2, None, False, [*given]
        )["ros"].topics

    assert topics("seen") == {"ros:/a": "/seen", "ros:/a #2": "/seen"}
    assert topics("/left", "/right") == {"ros:/a": "/left", "ros:/a #2": "/right"}
    for given, message in {
        ("/b", "/c", "/d"): "3 --ros for 2 sources",
        ("/a",): "a topic of its own",
        ("/b", "/b/detections"): "both verdicts and detections",
        ("what-it-sees",): "is no ROS topic",
    }.items():
        with pytest.raises(OwclError, match=message):
            topics(*given)
