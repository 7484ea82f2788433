"""The simulated operator. It uses the public client, like any other program."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from owcl_stream.api.client import Client
from owcl_stream.domain.events import Prediction
from owcl_stream.protocol.replies import SightingInfo

_POLL_INTERVAL_S = 0.5
_REVIEW_PAGE = 5  # the first may be from before the replay


@dataclass(frozen=True)
class GivenLabel:
    sent_at: float
    head_version: int
    name: str
    frames: int  # in the labelled group
    correct_frames: int  # those that really show `name`
    called: str | None = None  # for an answer to the review: the name that the robot had given


class SimulatedOperator:
    """Labels the largest group with its majority class, and spreads its budget over the stream.

    What is left when the stream has ended and the inbox is empty may go to the review.
    """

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

    def spend_remaining_budget(self, with_review: bool) -> None:
        while len(self.labels) < self._budget:
            if not (self._label_next_group() or (with_review and self._review_next_sighting())):
                return

    def _label_next_group(self) -> bool:
        return any(self._label(group.id, group.sightings) for group in self._client.unknowns())

    def _review_next_sighting(self) -> bool:
        found = self._client.to_review(_REVIEW_PAGE)
        return any(self._label(each.id, [each], each.called) for each in found)

    def _label(self, id: str, sightings: Sequence[SightingInfo], called: str | None = None) -> bool:
        """Teach the true class of most of their replayed frames, once they have left the view."""
        replayed = [sighting for sighting in sightings if sighting.id in self._seen]
        if not (replayed and all(sighting.ended for sighting in replayed)):
            return False
        votes = sum((self._seen[sighting.id] for sighting in replayed), Counter[str]())
        sent_at, (name, correct) = time.time(), votes.most_common()[0]
        version = self._client.teach(name, sightings=id).head_version
        self.labels.append(GivenLabel(sent_at, version, name, votes.total(), correct, called))
        return True
