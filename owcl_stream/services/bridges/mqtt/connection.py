"""The connection to the broker, which may be away at any time."""

import logging
import ssl
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from owcl_stream.domain.errors import reason
from owcl_stream.services.bridges.mqtt.topics import MqttTopics, Post
from owcl_stream.services.settings import Broker

_KEEPALIVE_S = 10  # the broker sends the will after one and a half times this
_RETRY_S = 2.0
_PATIENCE_S = 3.0  # for the first connection, and for the last messages
_SOUND_S = 60.0  # a connection that lasts so long ends an outage
_MOST_UNACKNOWLEDGED = 1000

log = logging.getLogger(__name__)


class MqttConnection:
    """Nothing is kept for a broker that is away: each connection starts with the whole board."""

    def __init__(self, broker: Broker, board: MqttTopics) -> None:
        self._broker, self._board = broker, board
        self._dialler = ThreadPoolExecutor(1)  # looking up a name and connecting both block
        self._call: Future[Client] | None = None
        self._client: Client | None = None
        self._last: MQTTMessageInfo | None = None
        self._retry_at = self._connected_at = 0.0
        self._said: set[str] = set()  # in this outage

    def open(self) -> None:
        self._tend_until(lambda: bool(self._last or self._said))

    def tend(self) -> None:
        if self._client:
            if self._client.loop(0) and self._client:
                self._drop("away", "has gone; check it, and that no other robot has this --name")
        elif not self._call:
            if time.monotonic() >= self._retry_at:
                self._call = self._dialler.submit(self._dial)
        elif self._call.done():
            call, self._call = self._call, None
            try:
                self._client = call.result()
            except (OSError, ValueError) as error:
                kind = "away" if isinstance(error, ConnectionError) else reason(error)
                self._drop(kind, f"cannot be reached: {reason(error)}")

    def post(self, posts: Iterable[Post]) -> None:
        for topic, payload in posts:
            if self._client and self._client.is_connected():
                self._last = self._client.publish(topic, payload, qos=1, retain=True)
                if self._last.rc:
                    self._drop("away", "takes no more messages")

    def close(self) -> None:
        self._tend_until(lambda: not self._last or self._last.is_published())
        if self._client and self._last and self._last.is_published():  # or else, the will
            self._client.disconnect()

    def _tend_until(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        while not is_done() and time.monotonic() < deadline:
            self.tend()
            time.sleep(0.005)

    def _dial(self) -> Client:
        broker = self._broker
        # Under the same id, the broker ends a dead connection now, and sends no will later.
        client = Client(CallbackAPIVersion.VERSION2, self._board.id, reconnect_on_failure=False)
        client.username_pw_set(broker.user, broker.password)
        client.will_set(*self._board.will, qos=1, retain=True)
        client.max_queued_messages_set(_MOST_UNACKNOWLEDGED)
        if broker.tls:
            client.tls_set_context(ssl.create_default_context())
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.connect(broker.host, broker.port, _KEEPALIVE_S)
        return client

    def _on_connect(self, client: Client, _: Any, __: Any, answer: ReasonCode, ___: Any) -> None:
        if answer.is_failure:
            self._drop(str(answer), f"refuses us ({answer}); check the user and the password")
            return
        self._connected_at = time.monotonic()
        if self._said:
            self._say("back", "is connected")
        client.subscribe([(topic, 0) for topic in self._board.subscriptions])
        self.post(self._board.everything())

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self.post(self._board.answer(message.topic, bytes(message.payload)))

    def _drop(self, kind: str, cause: str) -> None:
        if self._last and time.monotonic() - self._connected_at > _SOUND_S:
            self._said.clear()
        self._say(kind, f"{cause}; trying again")
        if self._client and (socket := self._client.socket()):
            socket.close()
        self._client = self._last = None
        self._retry_at = time.monotonic() + _RETRY_S

    def _say(self, kind: str, news: str) -> None:
        if kind not in self._said:
            log.warning("%s, %s", self._broker, news)
        self._said.add(kind)
