"""The socket buffer, shared memory and loopback."""

import os
import subprocess
import sys

import numpy as np
import pytest

from owcl_stream.sources.frame import SourceInterrupted
from owcl_stream.sources.ros import receive_buffer, topic
from owcl_stream.tools.doctor import cameras, probe
from tests import ros
from tests.command import eventually
from tests.programs import program

# Cyclone DDS 0.10's defaults on loopback: no multicast, and well-known ports.
LIKE_0_10 = (
    "<General><AllowMulticast>false</AllowMulticast></General><Discovery><ParticipantIndex>auto"
    "</ParticipantIndex><Peers><Peer address='127.0.0.1'/></Peers></Discovery>"
)
SHARED_MEMORY = """<?xml version="1.0" encoding="UTF-8" ?>
<CycloneDDS xmlns="https://cdds.io/config">
  <!-- <SharedMemory>, as for Humble and for later releases -->
  <Domain id="any">
    <General><Interfaces><PubSubMessageExchange type="iox"/></Interfaces></General>
    <SharedMemory>
      <Enable>true</Enable>
    </SharedMemory>
    <Discovery><Tag>kept</Tag></Discovery>
  </Domain>
</CycloneDDS>
"""
# It starts another node, waits until it has found it, and prints its own sockets' buffers.
FINDS_A_NODE = """
import os, subprocess, sys, time
from cyclonedds.builtin import BuiltinDataReader, BuiltinTopicDcpsParticipant
from owcl_stream.sources.ros import dds

node = "from cyclonedds.domain import *; node = DomainParticipant(0); input()"
environment = os.environ | {"CYCLONEDDS_URI": sys.argv[1]}
other = subprocess.Popen([sys.executable, "-c", node], env=environment, stdin=subprocess.PIPE)
found = BuiltinDataReader(participant := dds.join(), BuiltinTopicDcpsParticipant)
while len(found.read(9)) < 2:
    time.sleep(0.05)
other.communicate(b"\\n")
subprocess.run([sys.argv[2], "-uam"])
"""


def test_on_loopback_alone_and_despite_shared_memory_it_finds_a_node_with_a_large_buffer(tmp_path):
    alone = [program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*alone, "true"]).returncode:
        pytest.skip("this system lets no user make a network namespace")
    (file := tmp_path / "cyclonedds.xml").write_text(SHARED_MEMORY)
    inline = "<SharedMemory><Enable>true</Enable></SharedMemory>"
    environment = os.environ | {"CYCLONEDDS_URI": f"file://{file},{inline}", "ROS_DOMAIN_ID": "0"}
    start = ["sh", "-c", f'{program("ip")} link set lo up && exec "$@"', "sh"]
    node = f"{LIKE_0_10},<Discovery><Tag>kept</Tag></Discovery>"
    command = [*alone, *start, sys.executable, "-c", FINDS_A_NODE, node, program("ss")]
    sockets = subprocess.check_output(command, text=True, env=environment, timeout=60)
    allowed = min(int(receive_buffer._LIMIT_FILE.read_text()), receive_buffer.WANTED_BYTES)
    assert f"rb{2 * allowed}," in sockets  # Linux doubles it, for its own records


@pytest.fixture
def stock_limit(tmp_path, monkeypatch):
    (limit := tmp_path / "rmem_max").write_text("212992\n")
    monkeypatch.setattr(receive_buffer, "_LIMIT_FILE", limit)
    for name, value in ros.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return limit


@pytest.mark.parametrize(("side", "is_named"), [(0, True), (32, False), (300, True)])
def test_the_limit_is_named_unless_the_images_fit(side, is_named, stock_limit, monkeypatch, caplog):
    monkeypatch.setattr(topic, "_SILENCE_S", 0.3)
    camera, source = ros.Camera(name := f"/buffer_{side}"), topic.RosTopic(name)
    arrived = []

    def error():
        if side:
            camera.send(ros.image(np.zeros((side, side, 3), np.uint8)))
        with pytest.raises(SourceInterrupted) as caught:
            arrived.extend(source.frames())
        return "has come" in str(caught.value) and (arrived or not side) and str(caught.value)

    message = eventually(error)
    del camera.writer  # or other tests would list its topic
    assert ("sysctl net.core.rmem_max=33554432" in message) == is_named
    assert caplog.text.count("net.core.rmem_max is 212,992") == (side == 300)


def test_the_doctor_names_the_limit_for_a_topic(stock_limit, monkeypatch):
    monkeypatch.setattr(probe, "run", lambda _: [])
    (found,) = cameras.check(["ros:/camera/image_raw"], None)
    assert found.status == "warning" and "sysctl net.core.rmem_max" in found.hint
    assert not list(cameras.check(["/dev/video0"], None))
    stock_limit.write_text("33554432\n")
    assert not list(cameras.check(["ros:/camera/image_raw"], None))
