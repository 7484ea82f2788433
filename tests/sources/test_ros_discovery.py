"""ROS 2's discovery variables, between two network namespaces that reach nothing else."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.command import eventually
from tests.programs import program

RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
ROBOT, REMOTE = "192.0.2.1", "192.0.2.2"
LOOPBACK = '<General><Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces></General>'

# It joins as the source and the bridge do, publishes its name, and prints each name that it hears.
NODE = """
import sys, time
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from owcl_stream.sources.ros import dds, vision_msgs

participant, kind = dds.join(), vision_msgs.Classification
topic, qos = dds.topic(participant, "/names", kind), dds.qos(kind, 100)
writer, reader = DataWriter(participant, topic, qos), DataReader(participant, topic, qos)
while True:
    writer.write(kind(dds.Header(dds.Time(0, 0), sys.argv[1]), []))
    time.sleep(0.2)
    for message in reader.take(100):
        if message.sample_info.valid_data:
            print(message.header.frame_id, flush=True)
"""


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def machines(stack):
    """By address, the command that runs a program on each of two machines with a cable between."""

    def namespace(*command):
        words = [*command, "--net", "sh", "-c", "echo ready && cat"]
        holder = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not stack.enter_context(holder).stdout.readline():
            pytest.skip("this system lets no user make a network namespace")
        spaces = ["--user", "--net", "--preserve-credentials"]
        return holder.pid, [program("nsenter"), f"--target={holder.pid}", *spaces]

    def ip(machine, words):
        subprocess.run([*machine, program("ip"), *words.split()], check=True)

    _, robot = namespace(program("unshare"), "--map-root-user")
    pid, remote = namespace(*robot, program("unshare"))
    ip(robot, f"link add name cable type veth peer name cable netns {pid}")
    machines = {ROBOT: robot, REMOTE: remote}
    for address, machine in machines.items():
        ip(machine, f"address add {address}/24 dev cable")
        ip(machine, "link set lo up")
        ip(machine, "link set cable up")
    return machines


def test_the_discovery_variables_decide_which_nodes_find_each_other(machines, stack, tmp_path):
    (file := tmp_path / "réseau.xml").write_text(
        f"<CycloneDDS><Domain>{LOOPBACK}</Domain></CycloneDDS>"
    )
    only = {"ROS_LOCALHOST_ONLY": "1", RANGE: "SUBNET", "ROS_STATIC_PEERS": REMOTE}
    local = {
        "only": only,
        "only-with-file": only | {"CYCLONEDDS_URI": f"file://{file}"},
        "localhost": {RANGE: "LOCALHOST"},
        "mistyped": {RANGE: "local"},
    }
    nodes = {
        "remote": {RANGE: "SUBNET"},
        **local,
        "peer": {RANGE: "LOCALHOST", "ROS_STATIC_PEERS": f"{REMOTE};"},
        "off": {RANGE: "OFF", "ROS_STATIC_PEERS": REMOTE},
        "unset": {"ROS_LOCALHOST_ONLY": "0"},
    }
    plain = {key: os.environ[key] for key in os.environ if not key.startswith(("ROS_", "CYCLONE"))}
    for name, variables in nodes.items():
        command = [*machines[REMOTE if name == "remote" else ROBOT], sys.executable, "-c", NODE]
        with (tmp_path / name).open("w") as heard:
            node = subprocess.Popen([*command, name], env=plain | variables, stdout=heard)
        stack.callback(stack.enter_context(node).kill)

    def heard_by(name):
        return set((tmp_path / name).read_text().split())

    # Each node has run for a while, and all permitted discovery has happened.
    eventually(lambda: all((tmp_path / name).read_text().split().count(name) > 5 for name in nodes))
    eventually(lambda: all(heard_by(name) >= {*local, "peer"} for name in local))
    eventually(lambda: "remote" in heard_by("peer") & heard_by("unset"))
    eventually(lambda: heard_by("remote") >= {"peer", "unset"})
    assert heard_by("remote") == {"remote", "peer", "unset"}
    assert {name for name in nodes if "remote" in heard_by(name)} == {"remote", "peer", "unset"}
    assert heard_by("off") == {"off"}
