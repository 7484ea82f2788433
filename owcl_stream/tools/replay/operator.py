"""The simulated operator. It uses the public client, as a person's tools do."""

import threading
import time
from collections import Counter
from dataclasses import dataclass

from owcl_stream.api.client import Client
from owcl_stream.domain.events import Prediction
from owcl_stream.protocol.replies import Group

_LOOKS_EVERY_S = 0.5


@dataclass(frozen=True)
class Label:
    sent_at: float
    head_version: int
    name: str
    frames: int  # of the group
    right_frames: int  # those that truly show `name`


class Operator:
    """Gives the most seen group its majority name, and spreads its budget over the stream."""

    def __init__(self, client: Client, budget: int, frames: int, is_late: bool) -> None:
        self.labels: list[Label] = []
        self._client, self._budget, self._frames = client, budget, frames
        self._seen: dict[str, Counter[str]] = {}  # the true classes of each sighting's frames
        self._played, self._is_late = 0, is_late

    def see(self, prediction: Prediction, name: str) -> None:
        earlier = self._seen.get(prediction.sighting, Counter())
        self._seen[prediction.sighting] = earlier + Counter([name])
        self._played = prediction.frame + 1

    def work(self, ended: threading.Event) -> None:
        """Answer while the stream lasts."""
        while not self._is_late and not ended.wait(_LOOKS_EVERY_S):
            if len(self.labels) < self._budget * self._played / self._frames:
                self._answer_one()

    def finish(self) -> None:
        """Spend what is left on what still waits."""
        while len(self.labels) < self._budget and self._answer_one():
            pass

    def _answer_one(self) -> bool:
        for group in self._client.unknowns():
            if votes := self._votes(group):
                sent_at, (name, right) = time.time(), votes.most_common()[0]
                receipt = self._client.teach(name, sightings=group.id)
                self.labels.append(Label(sent_at, receipt.head_version, name, votes.total(), right))
                return True
        return False

    def _votes(self, group: Group) -> Counter[str]:
        """No votes while the group is still in view, or for what was seen before the replay."""
        ours = [one for one in group.sightings if one.id in self._seen]
        if not all(one.ended for one in ours):
            return Counter()
        return sum((self._seen[one.id] for one in ours), Counter())
