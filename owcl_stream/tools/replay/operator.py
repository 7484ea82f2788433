"""The simulated operator. It uses the public client, like any other program."""

import threading
import time
from collections import Counter
from dataclasses import dataclass

from owcl_stream.api.client import Client
from owcl_stream.domain.events import Prediction
from owcl_stream.protocol.replies import Group

_POLL_INTERVAL_S = 0.5


@dataclass(frozen=True)
class GivenLabel:
    sent_at: float
    head_version: int
    name: str
    frames: int  # in the labelled group
    correct_frames: int  # those that really show `name`


class SimulatedOperator:
    """Labels the largest group with its majority class, and spreads its budget over the stream."""

    def __init__(self, client: Client, budget: int, frames: int, is_late: bool) -> None:
        self.labels: list[GivenLabel] = []
        self._client, self._budget, self._frames = client, budget, frames
        self._seen: dict[str, Counter[str]] = {}  # the true classes of each sighting's frames
        self._played, self._is_late = 0, is_late

    def observe(self, prediction: Prediction, name: str) -> None:
        earlier = self._seen.get(prediction.sighting, Counter())
        self._seen[prediction.sighting] = earlier + Counter([name])
        self._played = prediction.frame + 1

    def label_while_playing(self, ended: threading.Event) -> None:
        while not self._is_late and not ended.wait(_POLL_INTERVAL_S):
            if len(self.labels) < self._budget * self._played / self._frames:
                self._label_next_group()

    def spend_remaining_budget(self) -> None:
        while len(self.labels) < self._budget and self._label_next_group():
            pass

    def _label_next_group(self) -> bool:
        for group in self._client.unknowns():
            if votes := self._votes(group):
                sent_at, (name, correct) = time.time(), votes.most_common()[0]
                receipt = self._client.teach(name, sightings=group.id)
                label = GivenLabel(sent_at, receipt.head_version, name, votes.total(), correct)
                self.labels.append(label)
                return True
        return False

    def _votes(self, group: Group) -> Counter[str]:
        """Count the true classes of a group's replayed frames, once it has left the view."""
        replayed = [sighting for sighting in group.sightings if sighting.id in self._seen]
        if not all(sighting.ended for sighting in replayed):
            return Counter()
        return sum((self._seen[sighting.id] for sighting in replayed), Counter())
