"""The objects of one source: find → follow → embed the new and changed → classify → track."""

import queue
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, as_array, as_box
from owcl_stream.head.base import Head
from owcl_stream.perception import suppression
from owcl_stream.perception.box_follower import BoxFollower, Candidate, Keyframe
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.finder import Finder
from owcl_stream.perception.followed_box import OTHER_VIEW, FollowedBox
from owcl_stream.perception.motion import Motion, MotionEstimator
from owcl_stream.perception.motion_gate import MotionGate
from owcl_stream.perception.object_tracker import ObjectTracker
from owcl_stream.perception.proposals import MAX_OBJECTS, Proposals
from owcl_stream.perception.tracker import Track

MAX_OWN_BOXES = 100
_MIN_SEARCH_INTERVAL_S = {"full": 0.0, "video": 0.5, "live": 0.0}
_MAX_SEARCH_INTERVAL_S = 15.0
_CONFIRM_S = 0.8  # for which an object must be reported before it may reach the inbox
_VOTE_INTERVAL_S = 0.25  # an unchanged view votes again so often
_SLOW_INTERVAL_S = 0.7
_MAX_MOTIONS = 600  # frames that a drawn box can be carried over


@dataclass(frozen=True)
class DrawnBox:
    box: Box
    frame: int  # the number of the frame that it was drawn on
    added: "Future[FollowedBox]"  # never set if the scene has changed


class ObjectStream:
    """Call `advance` with each frame in order.

    A live frame does not wait for the models: its boxes are moved by optical flow, and take the
    results as they come. Any other frame waits for all the work that it starts.
    """

    def __init__(self, encoder: Encoder, finder: Finder | None) -> None:
        self.tracker, self.drawn = ObjectTracker(encoder.bundle), queue.SimpleQueue[DrawnBox]()
        self._encoder, self._finder, self._follower = encoder, finder, BoxFollower(encoder.size)
        self._estimator, self._gate = MotionEstimator(), MotionGate()
        self._motions = deque[tuple[int, Motion]](maxlen=_MAX_MOTIONS)
        self._search: tuple[Keyframe, Future[Proposals]] | None = None
        self._searched: Detections | None = None
        self._last: tuple[int, float] | None = None  # the last frame's number and time
        self._head: Head | None = None
        self._searched_tokens = self._omitted = 0
        self._has_had_objects = False  # since the last cut
        self._main: FollowedBox | None = None
        self._drawn: list[DrawnBox] = []  # in the frame that is being searched

    @property
    def tracks(self) -> list[Track]:
        return self.tracker.tracks

    def advance(self, frame: Detections, head: Head) -> None:
        """Fill in the frame's objects."""
        image = frame.picture
        assert image is not None
        if frame.pace == "live" and self._is_slow(frame):
            frame.pace = "video"
        self._last = frame.frame, frame.seconds
        is_new_scene = self._follow(frame, image)
        frame.is_reused = True
        if not self._search and self._needs_search(frame, image, head):
            self._start_search(frame, image, head)
        waits = frame.pace != "live" or is_new_scene or frame.boxes is not None
        if self._search and (waits or self._search[1].done()):
            (key, search), self._search = self._search, None
            self._match(self._candidates(search.result(), key, head), key, frame)
            self._add_drawn(key, search.result())
        self._embed(frame, head, waits)
        self._report(frame, head)

    def _is_slow(self, frame: Detections) -> bool:
        """Whether the source's frames are too far apart to leave any work to the next one."""
        number, seconds = self._last or (frame.frame, frame.seconds)
        return frame.seconds - seconds > _SLOW_INTERVAL_S * (frame.frame - number)

    def _follow(self, frame: Detections, image: Image) -> bool:
        """Move all that is known to this frame. Returns whether nothing is known about it."""
        motion, last = self._estimator.update(image), self._searched
        if not last or (last.region, last.boxes is None) != (frame.region, frame.boxes is None):
            motion = Motion(is_cut=True)
        self._motions.append((frame.frame, motion))
        if motion.is_cut:
            self._lose(self._follower.remove(self._follower.boxes), frame)
        self.tracker.move(frame, motion)
        if not motion.is_cut:
            self._lose(self._follower.move(motion, frame.region), frame)
            if self._search:
                self._search[0].motions.append(motion)
            return False
        self._search, self._searched, self._drawn = None, None, []
        self._has_had_objects = False
        return True

    def _needs_search(self, frame: Detections, image: Image, head: Head) -> bool:
        tokens = len(head.context.tokens) if head.context else 0
        if frame.pace == "full" and not self._gate.is_still(image, frame.captured_monotonic):
            return True
        if not self._searched or frame.boxes is not None or not self.drawn.empty():
            return True
        elapsed_s = abs(frame.seconds - self._searched.seconds)
        if elapsed_s < _MIN_SEARCH_INTERVAL_S[frame.pace]:
            return False
        is_due = elapsed_s > _MAX_SEARCH_INTERVAL_S or tokens != self._searched_tokens
        has_entered = self._follower.has_come_into_view(frame.region)
        return is_due or has_entered or self._estimator.has_changed()

    def _start_search(self, frame: Detections, image: Image, head: Head) -> None:
        self._searched, frame.is_reused = frame, False
        self._searched_tokens = len(head.context.tokens) if head.context else 0
        self._estimator.mark_searched()
        for box in self._follower.boxes:
            box.change = box.change_in(image)
        self._take_drawn(key := Keyframe(frame, image))
        if frame.boxes is not None:
            self._omitted = len(frame.boxes[MAX_OWN_BOXES:])
            self._match([Candidate(box) for box in frame.boxes[:MAX_OWN_BOXES]], key, frame)
            self._add_drawn(key, None)
        elif self._finder:
            self._search = key, self._finder.submit(image, frame.region)

    def _candidates(self, found: Proposals, key: Keyframe, head: Head) -> list[Candidate]:
        candidates = [
            Candidate(as_box(found.boxes[at]), found.token(at), found.is_whole(at))
            for at in found.candidates(head.context)
        ]
        whole = sum(candidate.is_whole for candidate in candidates)
        self._omitted = max(len(found.whole) - whole, 0) * (len(candidates) == MAX_OBJECTS)
        if found.main is not None:
            self._has_had_objects = True
            return candidates
        is_plain = len(found.boxes) and suppression.is_plain(key.image, found.region)
        is_empty = is_plain or self._has_had_objects  # it is what they were lying on
        return [Candidate(found.region, None, not is_empty, is_region=True), *candidates]

    def _match(self, candidates: list[Candidate], key: Keyframe, frame: Detections) -> None:
        self._lose(self._follower.match(candidates, key), frame)

    def _lose(self, boxes: list[FollowedBox], frame: Detections) -> None:
        for box in boxes:
            self.tracker.lose(box, frame)

    def _take_drawn(self, key: Keyframe) -> None:
        """Move the drawn boxes to this keyframe, in which the finder gives their tokens."""
        while not self.drawn.empty():
            drawn = self.drawn.get()
            since = [motion for number, motion in self._motions if number > drawn.frame]
            if not any(motion.is_cut for motion in since):
                box = Keyframe(key.frame, key.image, since).carry(as_array(drawn.box))[0]
                self._drawn.append(replace(drawn, box=as_box(box)))

    def _add_drawn(self, key: Keyframe, found: Proposals | None) -> None:
        for drawn in self._drawn:
            token = found.token_for(drawn.box) if found else None
            added = self._follower.add(Candidate(drawn.box, token), key)
            added.is_drawn = True
            drawn.added.set_result(added)
        self._drawn = []

    def _embed(self, frame: Detections, head: Head, waits: bool) -> None:
        """Start the most urgent crops, and take the embeddings that are ready."""
        pending = {box: box.pending for box in self._follower.boxes if box.pending}
        order = sorted(pending, key=_urgency, reverse=True)
        unstarted = [pending[box] for box in order if not pending[box].job]
        if frame.pace == "live" and frame.boxes is None:
            # A short queue, so that the finder and new objects wait little.
            workers = max(self._encoder.workers - bool(self._search), 1)
            room = workers * self._encoder.worker_batch_size - len(pending) + len(unstarted)
            unstarted = unstarted[: max(room, 0)]
        jobs = self._encoder.submit([view.detection for view in unstarted])
        for view, job in zip(unstarted, jobs, strict=True):
            view.job = job
        ready = {}
        for box in order:
            if (started := pending[box].job) and (waits or started.done()):
                started.result()
                ready[box] = box.view = pending[box].detection
        _classify(ready, head)
        for box, new in ready.items():
            box.pending, frame.is_reused = None, False
            self.tracker.add_view(box, new, pending[box].is_same_object, frame)

    def _report(self, frame: Detections, head: Head) -> None:
        views = {box: box.view for box in self._follower.boxes if box.view}
        if head is not self._head:
            _classify(views, head)
        self._head = frame.head = head
        is_users = frame.boxes is not None
        shown = list(views) if is_users else suppression.reported(views)
        shown = suppression.main_first(shown, frame.region, self._main)
        self._main = next(iter(shown), None)
        if is_users:  # in the user's order
            shown.sort(key=lambda box: box.rank)
        waiting = sum(box.is_whole and not box.view for box in self._follower.boxes)
        frame.omitted += self._omitted + waiting
        frame.main = shown.index(self._main) if self._main else 0
        hidden = [box for box in views if box not in shown]
        self.tracker.update({box: views[box] for box in shown}, hidden, frame)
        frame.objects = [self._as_detection(box, views[box], frame, head) for box in shown]

    def _as_detection(
        self, box: FollowedBox, view: Detection, frame: Detections, head: Head
    ) -> Detection:
        track = box.track
        assert track
        if frame.pace == "full" or abs(frame.seconds - box.voted_s) >= _VOTE_INTERVAL_S:
            box.voted_s, view.steady = frame.seconds, track.votes.add(view, head)
        visible = as_box(
            np.clip(box.box, np.tile(frame.region[:2], 2), np.tile(frame.region[2:], 2))
        )
        track.shown_s += min(abs(frame.seconds - track.last.seconds), _CONFIRM_S / 2)
        track.last, track.frames, track.box = frame, track.frames + 1, visible
        if (
            not track.is_confirmed
            and box.is_whole
            and (frame.is_photo or track.shown_s >= _CONFIRM_S)
        ):
            assert frame.picture is not None  # a blip has gone, though the finder has yet to say so
            track.is_confirmed = box.change_in(frame.picture) <= OTHER_VIEW or track.views.count > 1
        return replace(view, box=visible, sighting=track.id)


def _classify(views: dict[FollowedBox, Detection], head: Head) -> None:
    if views:
        embeddings = np.stack([view.embedding for view in views.values()])
        verdicts = head.classify(embeddings, [view.token for view in views.values()])
        for (box, view), verdict in zip(views.items(), verdicts, strict=True):
            view.verdict, box.voted_s = verdict, -np.inf


def _urgency(box: FollowedBox) -> tuple[bool, bool, bool, float]:
    """Drawn boxes first, then whole objects that are new or changed, the most salient first."""
    is_urgent = not box.view or box.change > OTHER_VIEW
    is_likely = box.is_whole or box.is_shown
    return box.is_drawn, is_urgent and is_likely, is_urgent, box.salience
