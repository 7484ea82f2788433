"""The kinds of head. A new one needs a name in `Kind`, a class in `HEADS` and a case in `fit`."""

from owcl_stream.domain.examples import Lookup
from owcl_stream.domain.label_state import LabelState
from owcl_stream.head import checked, published, weighed
from owcl_stream.head.base import Head, Kind
from owcl_stream.head.pro_kt import ProKtHead
from owcl_stream.head.settings import EncoderProfile
from owcl_stream.head.statistics import Statistics

HEADS: dict[Kind, type[Head]] = {
    head.kind: head
    for head in (weighed.WeighedHead, checked.CheckedHead, published.PublishedHead, ProKtHead)
}


def fit(
    kind: Kind, known: LabelState, lookup: Lookup, statistics: Statistics, profile: EncoderProfile
) -> Head:
    match kind:
        case "weighed":
            return weighed.fit(known.classes(), lookup, statistics, profile, known.scene_views())
        case "checked":
            return checked.fit(known.classes(), lookup, statistics)
        case "published":
            return published.fit(known.classes(), lookup, known.newest_task())
    raise ValueError(f"a {kind} head is not fitted to lessons")
