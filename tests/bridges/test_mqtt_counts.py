"""The counts on a broker, and what remains there of a class that has gone."""

import json
import re
import time
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from owcl_stream.protocol import replies, requests
from owcl_stream.protocol.sockets import Server
from owcl_stream.services.bridges.mqtt import class_list
from owcl_stream.services.bridges.mqtt.connection import MqttConnection
from owcl_stream.services.bridges.mqtt.topics import MqttTopics
from owcl_stream.services.settings import Broker
from owcl_stream.storage.state import State
from tests.command import eventually
from tests.predictions import found, frame


def counts(held):
    """Each count by its sensor's name, as Home Assistant finds it."""
    configs = [
        json.loads(payload)
        for topic, payload in held.copy().items()
        if payload and re.fullmatch(r"homeassistant/sensor/\w+/count_\w+/config", topic, re.ASCII)
    ]
    return {config["name"]: held.get(config["state_topic"]) for config in configs}


@contextmanager
def connected(mosquitto, topics):
    """Yield a function that publishes messages, and keeps the bridge going until a check passes."""

    def publish(messages, until):
        mqtt.publish(messages)
        deadline = time.monotonic() + 30
        while mqtt.publish(()) or not until():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    mqtt = MqttConnection(Broker.at(mosquitto.url), topics)
    try:
        yield publish
    finally:
        mqtt.close()


def mentions(home, name):
    return [topic for topic, text in home.held.copy().items() if text and name in topic + text]


def test_counts_are_published_only_when_they_change_and_return_to_zero():
    topics = MqttTopics("r2", ["cam"], {"cam": ["bin"]})
    held, history = dict(topics.set_classes(["mug", "cup"], 1)), []
    assert {payload for topic, payload in held.items() if topic.startswith("owcl/")} == {b"0"}
    assert len(counts(held)) == 6
    objects = [found("a", "mug", ["bin"]), found("b", "mug"), found("c")]
    objects.append(found("d", zones=["bin"], status="ignored"))
    views = [objects] * 30 + [objects[1:]] * 60 + [objects[::-1]] * 30 + [[]] * 90
    for number, view in enumerate(views):
        messages = topics.update(frame(*view, captured_at=number / 30), 0)
        history += [(topic, int(n)) for topic, n in messages if "/count/" in topic]
    names = ["count/unknown", "count/known/mug", "zone/bin/count/known/mug"]
    assert history == list(
        zip([f"owcl/r2/cam/{n}" for n in names] * 2, [1, 2, 1, 0, 0, 0], strict=True)
    )


def test_the_verdict_is_empty_only_once_the_last_object_has_left():
    topics, mug, verdicts = MqttTopics("r2", ["cam"]), [found("a", "mug")], []
    for second, view in enumerate([mug, [], [], mug, [], [], [], []]):
        messages = dict(topics.update(frame(*view, captured_at=second), second))
        if payload := messages.get("owcl/r2/cam/verdict"):
            verdicts.append(tuple(json.loads(payload).values()))
    assert verdicts == [("known", "mug", "mug", 0), ("empty", None, "(empty)", 6)]


def test_a_class_is_counted_before_it_is_listed_and_is_not_restored_by_an_old_prediction():
    topics, topic = MqttTopics("r2", ["cam"]), "owcl/r2/cam/count/known/mug"
    assert dict(topics.update(frame(found("a", "mug"), head_version=2), 0))[topic] == b"1"
    assert not list(topics.answer(topic, b"1")) + list(topics.set_classes([], 1))
    assert dict(topics.set_classes([], 3))[topic] == b""
    assert topic not in dict(topics.update(frame(found("b", "mug"), head_version=2), 0))


@given(*[st.lists(st.text("a/+#%2F ü\0", min_size=1), unique=True, max_size=3)] * 2)
def test_any_labels_and_zones_give_topics_and_ids_of_their_own(labels, zones):
    labels, zones = [*labels, "unknown", "(unknown)", "verdict"], [*zones, "count"]
    messages = list(MqttTopics("r2", ["cam"], {"cam": zones}).set_classes(labels, 1))
    sensors = (len(labels) + 1) * (len(zones) + 1)
    assert len(dict(messages)) == 2 * sensors
    assert all(topic.isprintable() and not set(topic) & set("+#") for topic, _ in messages)
    assert len({json.loads(text)["unique_id"] for _, text in messages if text != b"0"}) == sensors


@pytest.mark.parametrize("when", ["source is down", "source is silent", "bridge is stopped"])
def test_a_removed_class_leaves_nothing_on_the_broker(when, mosquitto, inference):
    odd = "{{ 7 }} +/# ü"
    topics, remaining = MqttTopics("r2", ["cam"]), {f"cam {odd} count", "cam (unknown) count"}
    with mosquitto.running(), mosquitto.watched() as home:

        def is_cleared():
            return not mentions(home, "secret") and counts(home.held).keys() == remaining

        with connected(mosquitto, topics) as publish:
            messages = [*topics.set_classes(["secret", odd], 1)]
            messages += topics.update(frame(found("a", "secret"), found("b", odd)), 0)
            publish(messages, until=lambda: len(mentions(home, "secret")) == 3)
            publish((), until=lambda: counts(home.held).get(f"cam {odd} count") == "1")
            if when == "source is down":
                down = topics.update(inference.heartbeat("cam", "down"), 0)
                publish([*down, *topics.set_classes([odd], 2)], until=is_cleared)
            elif when == "source is silent":
                publish([*topics.set_classes([odd], 2), *topics.update(None, 9)], until=is_cleared)
        if when == "bridge is stopped":
            with connected(mosquitto, topics := MqttTopics("r2", ["cam"])) as publish:
                publish((), until=lambda: home.held["owcl/r2/availability"] == "online")
                assert len(mentions(home, "secret")) == 3  # the classes are not known yet
                publish(topics.set_classes([odd], 2), until=is_cleared)


def test_the_counts_of_many_classes_all_reach_the_broker_and_can_be_cleared(mosquitto):
    topics = MqttTopics("r2", ["cam"])
    with mosquitto.running(), mosquitto.watched() as home:
        with connected(mosquitto, topics) as publish:
            messages = topics.set_classes(map(str, range(600)), 1)
            publish(messages, until=lambda: "owcl/r2/cam/count/known/599" in home.held)
        assert len(counts(home.held)) == 601
        with connected(mosquitto, topics := MqttTopics("r2", ["cam"])) as publish:
            publish(topics.set_classes([], 2), until=lambda: not mentions(home, "/known/"))


def test_the_classes_are_fetched_once_for_each_head_and_again_after_a_failure(state, monkeypatch):
    def answer(_):
        asked.append(None)
        if len(asked) == 1:
            raise OSError("the disk fails")
        return replies.Classes([replies.ClassInfo("mug", 1, 1, "")], 0, 0)

    monkeypatch.setattr(class_list, "_RETRY_S", 0.3)
    (place := State(state)).create()
    reader, asked = class_list.ClassListReader(place.address("learner")), []
    assert reader.poll(1) is None
    learner = Server(place.address("learner"), requests.ListClasses, answer)
    assert eventually(lambda: learner.serve(10) or reader.poll(None)) == (["mug"], 1)
    assert not any(learner.serve(10) or reader.poll(1) for _ in range(5))
    assert eventually(lambda: learner.serve(10) or reader.poll(2)) == (["mug"], 2)
    reader.close()
    learner.close()
