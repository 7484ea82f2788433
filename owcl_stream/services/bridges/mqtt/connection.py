"""The connection to the MQTT broker. paho's own thread connects, and reconnects after a failure."""

import logging
import queue
import ssl
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from owcl_stream.domain.errors import reason
from owcl_stream.services.bridges.mqtt.naming import RetainedMessage
from owcl_stream.services.bridges.mqtt.topics import MqttTopics
from owcl_stream.services.settings import Broker

_KEEPALIVE_S = 10  # the broker sends the last will after 1.5 times this
_RETRY_S = 2
_TIMEOUT_S = 3  # for the first connection, and for the last messages
_STABLE_S = 60  # a connection that lasts this long ends an outage
# paho resends every unacknowledged message after reconnecting, however old, so it is given few.
_MAX_IN_FLIGHT, _MAX_UNACKNOWLEDGED = 20, 1000

log = logging.getLogger(__name__)


class MqttConnection:
    """Drops changes while the broker is unavailable, and then publishes every topic again."""

    def __init__(self, broker: Broker, topics: MqttTopics) -> None:
        self._broker, self._topics = broker, topics
        self._unsent = deque[RetainedMessage]()
        self._received = queue.SimpleQueue[MQTTMessage]()
        self._sent = self._acknowledged = 0
        self._connected_at: float | None = None
        self._is_in_sync = self._was_refused = False
        self._logged: set[str] = set()  # the kinds of warning in this outage
        self._thread = threading.current_thread()  # until paho's has started
        # With a fixed client id, the broker replaces a dead connection, and sends no will later.
        self._client = client = Client(CallbackAPIVersion.VERSION2, topics.id)
        client.username_pw_set(broker.user, broker.password)
        client.will_set(*topics.will, qos=1, retain=True)
        client.reconnect_delay_set(_RETRY_S, _RETRY_S)
        if broker.tls:
            client.tls_set_context(ssl.create_default_context())
        client.on_pre_connect, client.on_connect_fail = self._on_attempt, self._on_failure
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish = self._on_acknowledgement
        client.on_message = lambda _, __, message: self._received.put(message)
        client.connect_async(broker.host, broker.port, _KEEPALIVE_S)
        client.loop_start()
        self._wait_until(lambda: bool(self._connected_at or self._logged))
        self.publish(())

    def publish(self, changes: Iterable[RetainedMessage]) -> None:
        """Publish without blocking. Call it regularly, even with no changes."""
        if not self._thread.is_alive():
            raise RuntimeError("the MQTT client's thread has stopped")
        self._unsent.extend(changes)
        backlog = len(self._unsent) + self._sent - self._acknowledged
        if backlog > _MAX_UNACKNOWLEDGED + self._topics.size:
            self._is_in_sync = False
            self._warn_once("unavailable", "does not acknowledge messages; trying again")
        if not self._is_in_sync:
            self._unsent.clear()
            # The old messages go first, or they would overwrite the present ones.
            if self._connected_at and self._sent == self._acknowledged:
                self._is_in_sync = True
                self._unsent.extend(self._topics.all_messages())
        while self._is_in_sync and not self._received.empty():
            message = self._received.get()
            self._unsent.extend(self._topics.answer(message.topic, bytes(message.payload)))
        self._send()

    def close(self) -> None:
        self._unsent.extend(self._topics.offline_messages())
        if self._wait_until(lambda: not self._connected_at or self._send()):
            self._client.disconnect()  # otherwise the broker must send the last will

    def _send(self) -> bool:
        """Give paho the next messages, and return whether all have been acknowledged."""
        while self._unsent and self._sent - self._acknowledged < _MAX_IN_FLIGHT:
            self._sent += 1
            self._client.publish(*self._unsent.popleft(), qos=1, retain=True)
        return not self._unsent and self._sent == self._acknowledged

    def _wait_until(self, is_done: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + _TIMEOUT_S
        while not (done := is_done()) and time.monotonic() < deadline:
            time.sleep(0.005)
        return done

    # paho calls these from its own thread.

    def _on_attempt(self, *_: Any) -> None:
        self._thread, self._was_refused = threading.current_thread(), False

    def _on_failure(self, *_: Any) -> None:
        error = sys.exc_info()[1] or ConnectionError()  # paho does not pass it
        kind = "unavailable" if isinstance(error, ConnectionError) else reason(error)
        self._warn_once(kind, f"cannot be reached: {reason(error)}; trying again")

    def _on_connect(self, client: Client, _: Any, __: Any, answer: ReasonCode, ___: Any) -> None:
        if answer.is_failure:
            self._was_refused, hint = True, "check the user and the password; trying again"
            self._warn_once(str(answer), f"refuses the connection ({answer}); {hint}")
            return
        self._is_in_sync, self._connected_at = False, time.monotonic()
        if self._logged:
            self._warn_once("connected", "is connected")
        client.subscribe([(topic, 0) for topic in self._topics.subscriptions])

    def _on_disconnect(self, _: Client, __: Any, ___: Any, cause: ReasonCode, ____: Any) -> None:
        if self._connected_at and time.monotonic() - self._connected_at > _STABLE_S:
            self._logged.clear()
        self._connected_at, self._is_in_sync = None, False
        if cause.is_failure and not self._was_refused:
            hint = "check it, and that no other robot has this --name; trying again"
            self._warn_once("unavailable", f"has disconnected; {hint}")

    def _on_acknowledgement(self, *_: Any) -> None:
        self._acknowledged += 1

    def _warn_once(self, kind: str, message: str) -> None:
        if kind not in self._logged:
            log.warning("%s, %s", self._broker, message)
        self._logged.add(kind)
