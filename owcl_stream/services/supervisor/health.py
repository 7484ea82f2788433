"""What is wrong with a running pipeline."""

import time

from owcl_stream.services.supervisor.supervisor import Supervisor

STALE_S = 10  # with no prediction, after which a source's frames have stopped


def is_flowing(pipeline: Supervisor, source: str) -> bool:
    silent_s = time.monotonic() - pipeline.heard_at.get(source, -float("inf"))
    return silent_s < STALE_S and not pipeline.heartbeats[source].failed


def problems(pipeline: Supervisor) -> list[str]:
    """One line for each; none while all is well."""
    found = []
    for child in pipeline.children:
        if child.is_in_a_crash_loop:
            found.append(f"the {child.name} process is in a crash loop")
        elif child.patience and not child.is_up:
            found.append(f"the {child.name} process is starting")
    if not (beats := list(pipeline.heartbeats.values())):
        return found or ["the sources are starting"]
    return found + [
        beat.error or f"{beat.source} has given no frame for {STALE_S} s"
        for beat in beats
        if beat.failed or (beat.state != "ended" and not is_flowing(pipeline, beat.source))
    ]
