"""A real RTSP server on loopback, a camera that feeds it, and a link that can go dead."""

import base64
import hashlib
import itertools
import json
import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction

import av

from tests import programs
from tests.things import view

PASSWORD = "s3cr#t/qz@x? 100%"
FPS = 20
_AT_ONCE = {"libx264": {"tune": "zerolatency"}, "libvpx": {"lag-in-frames": "0"}}


@contextmanager
def mediamtx(folder, port, **more):
    """Anyone may publish, and read /open. Only `me`, with the password, may read /locked."""
    hashed = base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
    anyone = [{"action": "publish"}, {"action": "read", "path": "open"}]
    settings = {
        **dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics", "playback"], False),
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [
            {"user": "any", "permissions": anyone},
            {"user": "me", "pass": f"sha256:{hashed}", "permissions": [{"action": "read"}]},
        ],
        "paths": {"all_others": {}},
        **more,
    }
    (file := folder / "mediamtx.yml").write_text(json.dumps(settings))
    with programs.server("mediamtx", file, port=port, cwd=folder) as child:
        yield child


class Camera:
    """Publishes from a thread, and connects again whenever the server has been away."""

    def __init__(self, url, key_frames_s=0.25, codec="libx264", picture=lambda n: view("red", n)):
        self._picture = picture
        self.side = 64  # of its pictures; it may be changed at any time
        self._url, self._codec, self._group = url, codec, round(key_frames_s * FPS)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        while not self._stopping.wait(0.05):
            options = {"rtsp_transport": "tcp", "timeout": "5000000"}
            with suppress(av.FFmpegError), av.open(self._url, "w", "rtsp", options) as out:
                self._publish(out)

    def _publish(self, out):
        stream, encoder = out.add_stream(self._codec, FPS, width=self.side, height=self.side), None
        for number in itertools.count():
            if not encoder or encoder.width != self.side:
                encoder = av.CodecContext.create(self._codec, "w")
                encoder.width = encoder.height = self.side
                encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, FPS)
                encoder.gop_size = self._group
                encoder.options = _AT_ONCE[self._codec]
            image = self._picture(number)
            frame = av.VideoFrame.from_ndarray(image).reformat(encoder.width, encoder.height)
            frame.pts = number
            for packet in encoder.encode(frame):
                packet.stream = stream
                out.mux(packet)
            if self._stopping.wait(1 / FPS):
                return


class Link(socketserver.ThreadingTCPServer):
    """Relays to a port. A connection used while `is_dead` stays open, but silent for ever.

    That is what a camera's power cut looks like: nothing tells the client.
    """

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._to = self.server_address[1], port
        self.is_dead = False
        self.accepted_at = 0.0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        is_dead, self.accepted_at = self.is_dead, time.monotonic()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._to)) as server:
            while not (is_dead or self.is_dead):
                for ready in select.select([client, server], [], [], 0.01)[0]:
                    if not (data := ready.recv(1 << 16)):
                        return
                    (server if ready is client else client).sendall(data)
            while client.recv(1 << 16):
                pass
