import subprocess
import threading
from contextlib import closing, contextmanager

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from owcl_stream.domain.events import Heartbeat
from owcl_stream.protocol.publishing import Publisher
from owcl_stream.storage.state import State
from tests import programs, ros
from tests.command import eventually
from tests.predictions import prediction

PASSWORD = "s3cret@#/+:?"


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    for name, value in ros.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


class Mosquitto:
    def __init__(self, folder):
        self.port, self.folder = programs.free_port(), folder
        self.url = f"mqtt://robot:{PASSWORD}@127.0.0.1:{self.port}"
        self.password = PASSWORD

    @contextmanager
    def running(self, password=PASSWORD, more=""):
        users, config = self.folder / "users", self.folder / "mosquitto.conf"
        for arguments in (["-c", users, "home", "home"], [users, "robot", password]):
            subprocess.run([programs.program("mosquitto_passwd"), "-b", *arguments], check=True)
        config.write_text(
            f"user root\npassword_file {users}\nlistener {self.port} 127.0.0.1\n{more}"
        )
        with programs.server("mosquitto", "-c", config, port=self.port) as self.process:
            yield

    @contextmanager
    def watched(self):
        """A client that lists every message in `heard`, and each topic's latest in `held`."""
        client, subscribed = Client(CallbackAPIVersion.VERSION2), threading.Event()
        client.heard, client.held = [], {}

        def hear(_, __, message):
            client.heard.append((message.topic, message.payload.decode()))
            client.held.update(client.heard[-1:])

        client.on_message, client.on_subscribe = hear, lambda *_: subscribed.set()
        client.username_pw_set("home", "home")
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.loop_start()
        try:
            eventually(subscribed.is_set)
            yield client
        finally:
            client.disconnect()


@pytest.fixture
def mosquitto(tmp_path):
    return Mosquitto(tmp_path)


class FakeInference:
    """A fake inference process, which publishes the events in `repeats` twenty times a second."""

    prediction = staticmethod(prediction)

    def __init__(self, state):
        self.repeats = []
        self._state, self._done = state, threading.Event()

    @staticmethod
    def heartbeat(source, state):
        return Heartbeat(source, state, 0, 0, 0, 0, 0.0, {}, "cpu", "fp32", 1, None)

    def publish(self):
        with closing(Publisher(self._state.address("predictions"))) as publisher:
            while not self._done.wait(0.05):
                for event in self.repeats:
                    publisher.send(event)


@pytest.fixture
def inference(state):
    (place := State(state)).create()
    inference = FakeInference(place)
    (thread := threading.Thread(target=inference.publish)).start()
    yield inference
    inference._done.set()
    thread.join()
