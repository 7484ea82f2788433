"""`owcl seen`."""

import logging
from typing import Annotated, Literal

from typer import Argument, Option

from owcl_stream.cli.corrections import parse_time
from owcl_stream.cli.listings import ExportOption, connect, format_time
from owcl_stream.cli.options import JsonOption, StateOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol.replies import Seen, SeenSighting
from owcl_stream.protocol.requests import ListSeen
from owcl_stream.tools import output, sharing

_DEFAULT_LIMIT = 20
_REASONS = {"doubtful": "doubtful", "own_cluster": "unlike those taught"}

log = logging.getLogger(__name__)


def seen(
    words: Annotated[
        list[str] | None, Argument(help="Search by what it looks like, in English.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="What it is, after any correction.")
    ] = None,
    called: Annotated[str | None, Option(metavar="NAME", help="What the robot named it.")] = None,
    status: Annotated[
        Literal["known", "unknown", "ignored"] | None, Option(help="Only sightings of this kind.")
    ] = None,
    source: Annotated[str | None, Option(metavar="S", help="Only from this source.")] = None,
    zone: Annotated[str | None, Option(metavar="NAME", help="Only in this zone.")] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Such as 2026-03-01 14:00; or 30m, 2h or 1d ago.")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Written like --since.")] = None,
    review: Annotated[
        bool, Option("--review", help="List the names that are most likely wrong.")
    ] = False,
    limit: Annotated[
        int | None,
        Option(min=0, help="How many to list; 0 is all.", show_default=f"{_DEFAULT_LIMIT}"),
    ] = None,
    export: ExportOption = None,
    state: StateOption = None,
    as_json: JsonOption = False,
) -> None:
    """List past sightings, named ones too, the latest first."""
    if review and any((words, label, called, status, source, zone, since, until)):
        raise OwclError("--review takes no filter", "give only --limit with it")
    if review and limit is not None and not 1 <= limit <= 50:
        raise OwclError("--review lists from 1 to 50 sightings", "change --limit")
    start, end = (None if time is None else parse_time(time) for time in (since, until))
    client = connect(state)
    if review:
        found = client.to_review(limit)
    else:
        found = client.seen(
            label,
            called=called,
            status=status,
            source=source,
            zone=zone,
            since=start,
            until=end,
            text=" ".join(words) if words else None,
            limit=_DEFAULT_LIMIT if limit is None else limit or None,
        )
    if export:
        for each in found:
            pictures = filter(None, [*each.views, each.scene])
            sharing.save_images(client, pictures, export.expanduser() / each.id)
    output.rows(found, map(_row, found), as_json)
    if not found and not client.send(ListSeen(limit=1), Seen).is_recording:
        log.warning("the record is turned off; turn it on with `owcl run --keep-days 30`")
    elif output.prints_text(as_json):
        nothing = "nothing is up for review today" if review else "no such sighting is recorded"
        log.info("confirm or correct one with `owcl label ID NAME`" if found else nothing)


def _row(sighting: SeenSighting) -> dict[str, object]:
    note = _REASONS.get(sighting.reason or "") or sighting.answer or ""
    if sighting.answer == "corrected":
        note = f"was {sighting.called}" if sighting.called else "answered"
    if sighting.similar:
        note += f"; {sighting.similar} more like it"
    return {
        "id": sighting.id,
        "last seen": format_time(sighting.last_seen) if sighting.ended else "now",
        "for": f"{sighting.last_seen - sighting.first_seen:,.0f} s",
        "name": output.verdict(sighting.status, sighting.label),
        "conf.": f"{sighting.confidence:.2f}" if sighting.called else "",
        "where": ", ".join([sighting.source, *sighting.zones]),
        "note": note,
    }
