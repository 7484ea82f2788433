"""ROS 2 peers for the tests: messages encoded by rosbags, over DDS on loopback only."""

import os

import numpy as np
from cyclonedds.core import Policy, Qos
from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import make_idl_struct
from cyclonedds.idl import types as idl
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CLASSIFICATION, DETECTIONS = "vision_msgs/msg/Classification", "vision_msgs/msg/Detection2DArray"
_VISION_MSGS = {
    "ObjectHypothesis": "string class_id; float64 score",
    "Classification": "std_msgs/Header header; ObjectHypothesis[] results",
    "ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis; geometry_msgs/PoseWithCovariance pose"
    ),
    "Point2D": "float64 x; float64 y",
    "Pose2D": "Point2D position; float64 theta",
    "BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
    "Detection2D": (
        "std_msgs/Header header; ObjectHypothesisWithPose[] results; BoundingBox2D bbox; string id"
    ),
    "Detection2DArray": "std_msgs/Header header; Detection2D[] detections",
}

TYPES = get_typestore(Stores.ROS2_JAZZY)
for _name, _fields in _VISION_MSGS.items():
    TYPES.register(get_types_from_msg(_fields.replace("; ", "\n"), f"vision_msgs/msg/{_name}"))

DOMAIN = 1 + os.getpid() % 100
ENVIRONMENT = {
    "ROS_DOMAIN_ID": str(DOMAIN),
    "CYCLONEDDS_URI": f"""
        <General>
          <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
          <AllowMulticast>false</AllowMulticast>
        </General>
        <Discovery>
          <Tag>test{os.getpid()}</Tag>
          <ParticipantIndex>auto</ParticipantIndex>
          <MaxAutoParticipantIndex>30</MaxAutoParticipantIndex>
          <Peers><Peer address="127.0.0.1"/></Peers>
        </Discovery>""".strip(),
}


def header(time_ns=0, frame_id="eye", types=TYPES):
    stamp = types.types["builtin_interfaces/msg/Time"](*divmod(time_ns, 10**9))
    numbered = {} if types is TYPES else {"seq": 0}
    return types.types["std_msgs/msg/Header"](**numbered, stamp=stamp, frame_id=frame_id)


def image(pixels, encoding="rgb8", padding=0, types=TYPES, **stamp):
    height, width = pixels.shape[:2]
    rows = np.frombuffer(pixels.tobytes(), np.uint8).reshape(height, -1)
    rows = np.pad(rows, [(0, 0), (0, padding)], constant_values=99)
    is_big, step = int(pixels.dtype.byteorder == ">"), rows.shape[1]
    top = header(types=types, **stamp)
    return types.types[IMAGE](top, height, width, encoding, is_big, step, rows.ravel())


def compressed(data, kind="jpeg", **stamp):
    return TYPES.types[COMPRESSED](header(**stamp), kind, np.frombuffer(data, np.uint8))


def cdr(message):
    return bytes(TYPES.serialize_cdr(message, message.__msgtype__))


def write_bag(path, topics, storage=rosbag2.StoragePlugin.SQLITE3):
    """`topics` holds the messages of each, which are recorded at 10 Hz."""
    with rosbag2.Writer(path, version=8, storage_plugin=storage) as writer:
        for name, messages in topics.items():
            connection = writer.add_connection(name, messages[0].__msgtype__, typestore=TYPES)
            for index, message in enumerate(messages):
                writer.write(
                    connection,
                    10**18 + index * 10**8,
                    message if type(message) is bytes else cdr(message),
                )
    return path


def _raw(struct, data):
    """A message that cyclonedds neither encodes nor decodes."""
    message = struct.__new__(struct)
    message.raw, message.serialize = data, lambda **_: data
    return message


def _described(kind, suffix):
    """The type for XTypes, from the real definition. Some middlewares end each field with `_`."""

    def field(node, detail):
        if node.name == "BASE":
            return str if detail[0] == "string" else getattr(idl, detail[0])
        if node.name == "ARRAY":
            return idl.array[field(*detail[0]), detail[1]]
        return (
            idl.sequence[field(*detail[0])]
            if node.name == "SEQUENCE"
            else _described(detail, suffix)
        )

    package, _, leaf = kind.split("/")
    fields = {name + suffix: field(*how) for name, how in TYPES.fielddefs[kind][1]}
    struct = make_idl_struct(leaf, f"{package}::msg::dds_::{leaf}_", fields)
    struct.deserialize = classmethod(_raw)
    return struct


def _endpoint(role, name, struct, reliability):
    assert os.environ["CYCLONEDDS_URI"] == ENVIRONMENT["CYCLONEDDS_URI"]
    node = DomainParticipant(DOMAIN)
    xcdr1 = Policy.DataRepresentation(use_cdrv0_representation=True)
    qos = Qos(reliability, Policy.History.KeepLast(1000), xcdr1)
    return role(node, Topic(node, f"rt{name}", struct), qos)


class Camera:
    def __init__(self, name, kind=IMAGE, reliability=Policy.Reliability.BestEffort, suffix=""):
        self.writer = _endpoint(DataWriter, name, _described(kind, suffix), reliability)

    def send(self, message):
        self.writer.write(
            self.writer.data_type.deserialize(message if type(message) is bytes else cdr(message))
        )


class Listener:
    """A reliable subscriber, which is the default in ROS."""

    def __init__(self, name, kind=CLASSIFICATION):
        self._kind = kind
        reliable = Policy.Reliability.Reliable(10**9)
        self.reader, self._heard = (
            _endpoint(DataReader, name, _described(kind, ""), reliable),
            [],
        )

    def heard(self):
        for sample in self.reader.take(1000):
            if sample.sample_info.valid_data:
                assert sample.raw[:2] == b"\0\1"  # XCDR1
                self._heard.append(TYPES.deserialize_cdr(sample.raw, self._kind))
        return self._heard
