"""ROS 2's discovery variables as a configuration of Cyclone DDS, as rmw_cyclonedds applies them."""

import logging
import os
import socket
from functools import cache
from xml.sax.saxutils import quoteattr

import psutil

from owcl_stream.sources.ros import user_config

_RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_LOOPBACK = "127.0.0.1"
_LOOPBACK_INTERFACE = f'<Interfaces><NetworkInterface address="{_LOOPBACK}"/></Interfaces>'
_NO_MULTICAST = "<AllowMulticast>false</AllowMulticast>"
# Discovery without multicast probes well-known ports, one for each participant's index.
_WELL_KNOWN_PORTS = (
    "<ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>32</MaxAutoParticipantIndex>"
)
# A node that starts later may be found only by the next probe, by default after 30 s.
_PROBE_INTERVAL = "<SPDPInterval>2s</SPDPInterval>"

log = logging.getLogger(__name__)


def configuration() -> str:
    if os.getenv("ROS_LOCALHOST_ONLY", "").strip() == "1":  # it overrides the other two variables
        # Humble binds to loopback, and Jazzy turns multicast off. The first is stricter, but
        # Cyclone DDS refuses to start if an interface is selected twice.
        general = _NO_MULTICAST if user_config.selects_interfaces() else _LOOPBACK_INTERFACE
        return _xml(general, _unicast([_LOOPBACK]))
    peers = [peer.strip() for peer in os.getenv("ROS_STATIC_PEERS", "").split(";") if peer.strip()]
    scope = os.getenv(_RANGE, "").strip() or ("SUBNET" if peers else "SYSTEM_DEFAULT")
    # On loopback, Cyclone DDS 11 uses multicast, and 0.10, which ROS ships, uses well-known ports.
    local = [_LOOPBACK] if user_config.selects_loopback() or not _has_network() else []
    if scope == "SYSTEM_DEFAULT":
        return _xml("", _unicast(local) if local else "")
    if scope == "SUBNET":
        return _xml("", _unicast([*local, *peers]))
    if scope == "OFF":  # participants match only if their tags are equal
        tag = f"<Tag>ros_discovery_off_{os.getpid()}</Tag>"
        return _xml(_NO_MULTICAST, f"<ParticipantIndex>none</ParticipantIndex>{tag}")
    if scope != "LOCALHOST":
        _warn_once(scope)
    return _xml(_NO_MULTICAST, _unicast([_LOOPBACK, *peers]))


@cache
def _warn_once(scope: str) -> None:
    choices = "OFF, LOCALHOST, SUBNET or SYSTEM_DEFAULT"
    log.warning("%s is %r, not %s; using LOCALHOST, as ROS does", _RANGE, scope, choices)


def _has_network() -> bool:
    """Whether an interface other than loopback is up, with an IPv4 address."""
    up = {name for name, status in psutil.net_if_stats().items() if status.isup}
    return any(
        name in up and address.family == socket.AF_INET and not address.address.startswith("127.")
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
    )


def _unicast(peers: list[str]) -> str:
    # By default, Cyclone DDS 11 stops probing a peer that has not answered within 30 s.
    listed = "".join(f'<Peer address={quoteattr(peer)} PruneDelay="inf"/>' for peer in peers)
    return f"{_WELL_KNOWN_PORTS}{_PROBE_INTERVAL}<Peers>{listed}</Peers>"


def _xml(general: str, discovery: str) -> str:
    sections = f"<General>{general}</General><Discovery>{discovery}</Discovery>"
    return f"<CycloneDDS><Domain>{sections}</Domain></CycloneDDS>"
