import pytest
from cyclonedds.core import Policy

from owcl_stream import OwclError
from owcl_stream.domain.events import Stamp
from owcl_stream.services.bridges.ros.__main__ import classification
from owcl_stream.sources.ros import dds
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.tools.run import bridging
from tests import ros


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
    message = classification(inference.prediction("cam", stamp=stamp))
    assert ros.TYPES.deserialize_cdr(message.serialize(), ros.CLASSIFICATION).header == header


@pytest.mark.parametrize("name", [ros.IMAGE, ros.COMPRESSED, ros.CLASSIFICATION])
def test_each_type_has_the_hash_of_its_definition(name):
    qos = dds.qos(getattr(dds, name.split("/")[-1]), depth=1)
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
        ("what-it-sees",): "is no ROS topic",
    }.items():
        with pytest.raises(OwclError, match=message):
            topics(*given)
