import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import jinja2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owcl_stream import OwclError
from owcl_stream.protocol import process
from owcl_stream.services.bridges.mqtt import connection
from owcl_stream.services.bridges.mqtt.__main__ import publish
from owcl_stream.services.bridges.mqtt.topics import MqttTopics
from owcl_stream.services.learner import binding
from owcl_stream.services.settings import Broker, MqttSettings
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from owcl_stream.tools.run import bridging
from tests import programs
from tests.command import eventually

ROBOT, SOURCE = "owcl/r2/availability", "owcl/r2/cam/availability"


@pytest.fixture(autouse=True)
def _short_retry_delay(monkeypatch):
    monkeypatch.setattr(connection, "_RETRY_S", 0.05)


@contextmanager
def bridge(state, url, robot="r2", sources=("cam",)):
    settings = MqttSettings(str(state), Broker.at(url), robot, [*sources])
    stopping = threading.Event()
    (thread := threading.Thread(target=publish, args=(settings, stopping))).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


@pytest.fixture
def connection_log(caplog, monkeypatch):
    monkeypatch.setattr(connection.log, "handlers", [caplog.handler])
    monkeypatch.setattr(connection.log, "propagate", False)
    return caplog


def sensors(held):
    """Each sensor's state by its name, from the discovery messages, as Home Assistant finds it."""
    states = {}
    for topic, payload in held.copy().items():
        if re.fullmatch(r"homeassistant/sensor/[\w-]+/[\w-]+/config", topic, re.ASCII):
            if "/count_" in topic:
                continue
            config = json.loads(payload)
            states[config["name"]] = "unavailable"
            if all(held.get(one["topic"]) == "online" for one in config["availability"]):
                verdict = json.loads(held[config["state_topic"]])
                template = jinja2.Template(config["value_template"])
                states[config["name"]] = template.render(value_json=verdict)
    return states


def test_home_assistant_follows_each_source_whatever_the_names_are(state, mosquitto, inference):
    odd, label = "rtsp://a/+/#\t{{ 1 }}%2F ü", "{{ 7 * 7 }} +/#"
    with mosquitto.running(), mosquitto.watched() as home:
        with bridge(state, mosquitto.url, "hall/#1+", ["cam", odd]):
            eventually(lambda: sensors(home.held) == dict.fromkeys(["cam", odd], "unavailable"))
            flicker = inference.prediction("cam", "known", "cup", steady_label="mug")
            mug, other = inference.prediction("cam", "known", "mug"), inference.prediction(odd)
            inference.repeats = [mug, flicker, other]
            eventually(lambda: sensors(home.held) == {"cam": "mug", odd: "(unknown)"})
            inference.repeats = [mug, inference.prediction(odd, "known", label)]
            eventually(lambda: sensors(home.held) == {"cam": "mug", odd: label})
            verdicts = [json.loads(text) for topic, text in home.heard if "cam/verdict" in topic]
            assert verdicts == [{"status": "known", "label": "mug", "text": "mug", "since": 12.5}]
            root = "owcl/hall%2F%231%2B"
            assert f"{root}/rtsp:%2F%2Fa%2F%2B%2F%23%09{{{{ 1 }}}}%252F ü/verdict" in home.held

            inference.repeats = [mug, inference.heartbeat(odd, "down")]
            eventually(lambda: sensors(home.held) == {"cam": "mug", odd: "unavailable"})
            with mosquitto.watched() as late:
                eventually(lambda: len(late.held) == len(home.held))
                assert late.held == home.held
            home.held.clear()
            home.publish("homeassistant/status", "online")
            eventually(lambda: sensors(home.held) == {"cam": "mug", odd: "unavailable"})
        eventually(lambda: home.held[f"{root}/availability"] == "offline")
        assert home.held[f"{root}/cam/availability"] == "offline"


def test_a_source_with_heartbeats_but_no_predictions_is_unavailable(inference):
    topics, mug = MqttTopics("r2", ["cam"]), inference.prediction("cam", "known", "mug")
    first = list(topics.update(mug, 100))
    assert not list(topics.update(mug, 104)) + list(topics.update(None, 108))
    assert list(topics.update(inference.heartbeat("cam", "running"), 110)) == [(SOURCE, b"offline")]
    assert not list(topics.update(None, 111))
    assert "owcl/r2/cam/verdict" not in dict(topics.all_messages())
    assert list(topics.update(mug, 112)) == [first[0], first[-1]]
    assert first[0][0] == "owcl/r2/cam/verdict" and first[-1] == (SOURCE, b"online")


def test_no_label_can_be_mistaken_for_another_verdict_or_a_missing_value(inference):
    labels = ["unknown", "unavailable", "None", "(unknown)", "(ignored)", '"unknown"', "mug"]
    labels.append("(empty)")
    statuses = [(status, None) for status in ("unknown", "ignored", "empty")]
    texts = set()
    for verdict in [*statuses, *(("known", one) for one in labels)]:
        messages = dict(MqttTopics("r2", ["cam"]).update(inference.prediction("cam", *verdict), 0))
        payload = json.loads(messages["owcl/r2/cam/verdict"])
        assert (payload["status"], payload["label"]) == verdict
        texts.add(payload["text"])
    assert len(texts) == 11 and not texts & {"unknown", "unavailable", "None"}


def test_a_killed_bridge_goes_offline_and_so_do_its_old_sources(state, mosquitto, inference):
    inference.repeats = [inference.prediction("cam", "known", "mug")]
    with mosquitto.running(), mosquitto.watched() as home:
        settings = MqttSettings(str(state), Broker.at(mosquitto.url), "r2", ["cam"])
        with process.spawn("owcl_stream.services.bridges.mqtt", settings) as child:
            eventually(lambda: sensors(home.held) == {"cam": "mug"})
            child.kill()
        eventually(lambda: sensors(home.held) == {"cam": "unavailable"})
        inference.repeats = [inference.prediction("new")]
        with bridge(state, mosquitto.url, sources=["new"]):
            eventually(lambda: sensors(home.held) == {"cam": "unavailable", "new": "(unknown)"})


def test_a_broker_that_is_absent_refuses_or_restarts_is_reported_once_and_retried(
    state, mosquitto, inference, connection_log, monkeypatch
):
    def wait_for_retries():
        calls.clear()
        eventually(lambda: len(calls) > 3)

    calls, reconnect = [], connection.Client.reconnect

    def count_and_reconnect(client):
        calls.extend([1] * (client.username == "robot"))
        return reconnect(client)

    monkeypatch.setattr(connection.Client, "reconnect", count_and_reconnect)
    inference.repeats = [inference.prediction("cam")]
    with bridge(state, mosquitto.url):
        wait_for_retries()
        with mosquitto.running(password="another"):
            wait_for_retries()
        for label in ("mug", "cup"):
            inference.repeats = [inference.prediction("cam", "known", label)]
            with mosquitto.running(), mosquitto.watched() as home:
                eventually(lambda label=label: sensors(home.held) == {"cam": label})
            wait_for_retries()
    absent, refused, back = connection_log.messages
    assert f"127.0.0.1, port {mosquitto.port}, cannot be reached: Connection refused" in absent
    assert "check the user and the password" in refused and "is connected" in back
    assert "s3cret" not in connection_log.text


def test_a_frozen_broker_gets_few_old_verdicts_and_then_the_newest(
    mosquitto, inference, connection_log
):
    topics = MqttTopics("r2", ["cam"])
    with mosquitto.running(), mosquitto.watched() as home:
        mqtt = connection.MqttConnection(Broker.at(mosquitto.url), topics)
        eventually(lambda: mqtt.publish(()) or home.held.get(ROBOT) == "online")
        mosquitto.process.send_signal(signal.SIGSTOP)
        for number in range(3000):
            mqtt.publish(topics.update(inference.prediction("cam", "known", str(number)), 0))
        mosquitto.process.send_signal(signal.SIGCONT)
        eventually(lambda: mqtt.publish(()) or sensors(home.held) == {"cam": "2999"})
        assert len(home.heard) < 100
        assert "does not acknowledge" in connection_log.text
        mqtt.close()


def test_a_verdict_resent_after_a_broker_restart_does_not_replace_the_newest(mosquitto, inference):
    topics = MqttTopics("r2", ["cam"])
    with mosquitto.running():
        mqtt = connection.MqttConnection(Broker.at(mosquitto.url), topics)
        mosquitto.process.send_signal(signal.SIGSTOP)
        for number in range(50):
            mqtt.publish(topics.update(inference.prediction("cam", "known", str(number)), 0))
        mosquitto.process.kill()
    with mosquitto.running(), mosquitto.watched() as home:
        eventually(lambda: mqtt.publish(()) or sensors(home.held) == {"cam": "49"})
        time.sleep(0.3)
        assert sensors(home.held) == {"cam": "49"}
        mqtt.close()


def test_mqtts_trusts_only_a_certificate_that_it_can_verify(
    mosquitto, tmp_path, monkeypatch, connection_log
):
    key, certificate, port = tmp_path / "key", tmp_path / "certificate", programs.free_port()
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([programs.program("openssl"), *request.split(), *files], check=True)
    secure = f"listener {port} 127.0.0.1\nkeyfile {key}\ncertfile {certificate}\n"
    with mosquitto.running(more=secure), mosquitto.watched() as home:
        broker = Broker.at(f"mqtts://robot:{mosquitto.password}@127.0.0.1:{port}")
        mqtt = connection.MqttConnection(broker, MqttTopics("r2", []))
        eventually(lambda: "certificate verify failed" in connection_log.text)
        mqtt.close()
        assert not home.held
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        mqtt = connection.MqttConnection(broker, MqttTopics("r2", []))
        eventually(lambda: mqtt.publish(()) or home.held == {ROBOT: "online"})
        mqtt.close()


@pytest.mark.parametrize(
    ("url", "broker"),
    [
        ("mqtt://hub", ("hub", 1883, False, None, None)),
        (" MQTTS://hub.local/\r\n", ("hub.local", 8883, True, None, None)),
        ("mqtt://me@[::1]:99", ("::1", 99, False, "me", None)),
        ("mqtt://me@home:a#b@c/d?e:@hub:1", ("hub", 1, False, "me@home", "a#b@c/d?e:")),
        ("mqtt://m%3Ae:100%%40%2540@hub", ("hub", 1883, False, "m:e", "100%@%40")),
    ],
)
def test_an_address_is_parsed_with_or_without_escapes(url, broker):
    assert Broker.at(url) == Broker(*broker)


@pytest.mark.parametrize(
    "url",
    [
        "s3cret",
        "mqtt://",
        "http://u:s3cret@h",
        "mqtt://u:s3cret",
        "mqtt://u:s3cret@h:65536",
        "mqtt://u:s3cret@h/path",
        "mqtt://u:s3cret@a..b",
    ],
)
def test_a_wrong_address_is_refused_without_being_shown(url):
    with pytest.raises(OwclError, match="write it as mqtt://HOST") as refusal:
        Broker.at(url)
    assert "s3cret" not in str(refusal.value)


@given(*[st.text("a/+#%2F$ ü\0\n\x85\ufffe", min_size=1)] * 2)
def test_any_names_give_topics_of_their_own_with_no_wildcard(robot, source):
    topics = dict(MqttTopics(robot, [source, f"{source}/"]).all_messages())
    assert len(topics) == 5
    assert all(one.isprintable() and not set(one) & set("+#") for one in topics)
    assert sorted(one.count("/") for one in topics) == [2, 3, 3, 4, 4]


def test_the_robot_name_comes_from_the_option_the_state_or_the_host(state, bundle):
    def robot(name):
        sources = [SourceSpec("ros:/a")]
        return bridging.bridges(State(state), name, sources, "mqtt://127.0.0.1", False, None)[
            "mqtt"
        ].robot

    assert robot(None) == socket.gethostname()
    binding.bind(State(state), bundle, name="r2")
    assert (robot(None), robot(" r3 ")) == ("r2", "r3")


def test_without_the_extra_the_error_says_how_to_install_it(state, monkeypatch):
    monkeypatch.setitem(sys.modules, "paho", None)
    with pytest.raises(OwclError, match=r"install owcl-stream\[mqtt\]"):
        bridging.bridges(
            State(state), "r2", [SourceSpec("ros:/a")], "mqtt://127.0.0.1", False, None
        )


def test_a_password_goes_to_another_machine_in_plain_text_only_when_allowed(state):
    def settings(url, plaintext=False):
        return bridging.bridges(State(state), "r2", [], url, plaintext, None)["mqtt"]

    with pytest.raises(OwclError, match="use mqtts://, or add --mqtt-plaintext"):
        settings("mqtt://me:secret@hub")
    assert not settings("mqtt://me:secret@hub", plaintext=True).broker.tls
    for url in ("mqtts://me:secret@hub", "mqtt://me:secret@localhost"):
        assert settings(url).broker.password == "secret"
