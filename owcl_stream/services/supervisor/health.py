"""The health check of a running pipeline."""

import time

from owcl_stream.services.supervisor.supervisor import Supervisor

STALE_S = 10  # a source that gives no prediction for this long is unhealthy


def is_flowing(pipeline: Supervisor, source: str) -> bool:
    silent_s = time.monotonic() - pipeline.last_prediction_at.get(source, -float("inf"))
    return silent_s < STALE_S and not pipeline.heartbeats[source].failed


def problems(pipeline: Supervisor) -> list[str]:
    """Describe each problem in one line. The list is empty if the pipeline is healthy."""
    found = []
    for child in pipeline.children:
        if child.is_in_a_crash_loop:
            found.append(f"the {child.name} process is in a crash loop")
        elif child.timeouts and not child.is_up:
            found.append(f"the {child.name} process is starting")
    if not (heartbeats := list(pipeline.heartbeats.values())):
        return found or ["the sources are starting"]
    return found + [
        beat.error or f"{beat.source} has given no frame for {STALE_S} s"
        for beat in heartbeats
        if beat.failed or (beat.state != "ended" and not is_flowing(pipeline, beat.source))
    ]
