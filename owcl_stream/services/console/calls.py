"""The routes of the HTTP API. `POST /api/TYPE` takes the protocol's request of that type."""

from dataclasses import dataclass

from owcl_stream.domain.events import Message
from owcl_stream.protocol import replies, requests

MAX_BYTES = 48 * 2**20  # for one request: enough for a 32 MiB photograph in base64


@dataclass(frozen=True)
class Call:
    """One route: its request type, its reply type, and how long to wait for the reply."""

    request: type[requests.Request]
    reply: type[Message]
    timeout_s: float = 20.0

    @property
    def name(self) -> str:
        return str(self.request.__struct_config__.tag)


# `purge` is left out, so that no page can erase what was taught. The page uses the requests with
# short timeouts to detect that a process is down.
CALLS = (
    Call(requests.Teach, replies.Learned),
    Call(requests.Ignore, replies.Learned),
    Call(requests.MarkUnknown, replies.Learned),
    Call(requests.Adapt, replies.Learned, timeout_s=120),
    Call(requests.Describe, replies.Learned, timeout_s=120),
    Call(requests.Relabel, replies.Learned),
    Call(requests.Rename, replies.Learned),
    Call(requests.Merge, replies.Learned),
    Call(requests.Forget, replies.Learned),
    Call(requests.Undo, replies.Learned),
    Call(requests.Dismiss, replies.Dismissed),
    Call(requests.ListUnknowns, replies.Unknowns),
    Call(requests.ListSeen, replies.Seen, timeout_s=60),  # a search loads the text encoder
    Call(requests.ListToReview, replies.Seen),
    Call(requests.ListClasses, replies.Classes),
    Call(requests.ListSamples, replies.Samples),
    Call(requests.Review, replies.ClassReview),
    Call(requests.FindSimilar, replies.Similar),
    Call(requests.GetImages, replies.Images),
    Call(requests.ListLessons, replies.History),
    Call(requests.GetStatus, replies.LearnerStatus),
    Call(requests.GetVersions, replies.Versions, timeout_s=4),
    Call(requests.GetSources, replies.Sources, timeout_s=2),
    Call(requests.GetPreview, replies.Preview, timeout_s=2),
    Call(requests.Capture, replies.Recording),
    Call(requests.AddObject, replies.Added),
    Call(requests.SetRegion, replies.Sources),
)
