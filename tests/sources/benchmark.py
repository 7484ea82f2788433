"""How soon an RTSP camera is back after each fault, and whether a quick one falls behind.

    python -m tests.sources.benchmark

The server is a real mediamtx, and the sources are inference's own. A pause stands for the model.
"""

import logging
import signal
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from tests import programs, rtsp
from tests.command import eventually
from tests.watching import watching

ROUNDS, KEY_FRAMES_S, AIM_S = 3, 1.0, 5.0
MODEL_S, WATCHED_S = 0.2, 15.0


def recover(folder, seconds):
    """One round. Each time runs from the server's return to the camera's next frame."""
    port = programs.free_port()
    with (
        rtsp.Link(port) as link,
        rtsp.Camera(f"rtsp://127.0.0.1:{port}/open", KEY_FRAMES_S),
        watching(f"rtsp://127.0.0.1:{link.port}/open") as (ours,),
    ):

        def during_an_attempt():
            """The worst moment for a server to return: an attempt has just begun to fail."""
            now = time.monotonic()
            eventually(lambda: link.accepted_at > now)

        def back_from(fault):
            start = time.monotonic()
            ours.next_frame()
            seconds[fault].append(time.monotonic() - start)

        for fault in ("absent at the start", "killed and started again"):
            during_an_attempt()
            with rtsp.mediamtx(folder, port) as server:
                back_from(fault)
                if fault.startswith("absent"):
                    continue
                server.send_signal(signal.SIGSTOP)
                during_an_attempt()
                server.send_signal(signal.SIGCONT)
                back_from("frozen, then thawed")
                link.is_dead = True
                during_an_attempt()
                link.is_dead = False
                back_from("silent, and its connections stay so")


def latencies(folder):
    """Seconds from drawing a frame to the model's end, measured with a number in the picture."""
    drawn, found, port = [], [], programs.free_port()

    def picture(_):
        bits = (len(drawn) >> np.arange(16)) % 2
        drawn.append(time.monotonic())
        return np.kron(bits.reshape(4, 4, 1), np.full((16, 16, 3), 255)).astype(np.uint8)

    def model(frame):
        time.sleep(MODEL_S)
        bits = frame.picture[8::16, 8::16, 0].ravel() > 127
        found.append(time.monotonic() - drawn[bits @ 2 ** np.arange(16)])

    url = f"rtsp://127.0.0.1:{port}/open"
    with (
        rtsp.mediamtx(folder, port),
        rtsp.Camera(url, KEY_FRAMES_S, picture=picture),
        watching(url, model=model) as (ours,),
    ):
        ours.next_frame()
        time.sleep(WATCHED_S)
    return found, ours.feed.dropped


def main():
    logging.disable()
    seconds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(ROUNDS):
            recover(Path(folder), seconds)
        found, dropped = latencies(Path(folder))
    print(f"Seconds until the camera is back, with a key frame every {KEY_FRAMES_S:g} s:")
    for fault, times in seconds.items():
        print(f"  {fault:<38}" + "".join(f"{sample:5.1f}" for sample in times))
    fifth = len(found) // 5
    early, late = (1000 * statistics.median(part) for part in (found[:fifth], found[-fifth:]))
    print(f"{rtsp.FPS} frames a second for {WATCHED_S:g} s, and a model that takes {MODEL_S:g} s:")
    print(f"  latency {early:.0f} ms in the first fifth, and {late:.0f} ms in the last")
    print(f"  {len(found)} frames seen, {dropped} dropped")
    is_late = max(map(max, seconds.values())) > AIM_S or late > early + 100
    sys.exit("An aim was missed." if is_late else 0)


if __name__ == "__main__":
    main()
