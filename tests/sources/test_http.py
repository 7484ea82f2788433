"""HTTP cameras and servers as they really behave."""

import base64
import hashlib
import io
import itertools
import re
import socketserver
import threading
import time
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owcl_stream.sources import images, silence
from owcl_stream.sources.frame import Damaged, SourceFailed, SourceInterrupted
from owcl_stream.sources.http import auth, mjpeg, stream
from owcl_stream.sources.spec import SourceSpec, open_source
from tests import servers
from tests.things import view, views

PICTURES = [view(name) for name in ("red", "green", "blue")]
JPEGS = [images.encode(picture) for picture in PICTURES]


def first(address, count=3, fps=None):
    """The strongest colour of each of the first frames, which must be live."""
    with closing(open_source(SourceSpec(address, fps=fps)).frames()) as frames:
        taken = list(itertools.islice(frames, count))
    assert all(frame.seconds is None for frame in taken)
    return [frame.image.mean(axis=(0, 1)).argmax() for frame in taken]


def begin(handler, status=200, *headers):
    handler.send_response(status)
    for header in headers:
        handler.send_header(*header.split(": ", 1))
    handler.end_headers()


@pytest.mark.parametrize(
    ("start", "before", "after"),
    [
        (b"", b"Content-Type: image/jpeg\r\n\r\n", b"\r\n--next\r\n"),  # no first boundary
        (b"", b"", b"\r\n--next\r\n\r\n"),
        (b"A preamble\r\n", b"--next\ncontent-length: 1\n\n", b""),
        (b"\r\n", b"next\r\nX-Timestamp: 5\r\n\r\n", b"\r\n"),
        (b"", b"--other\r\nContent-Type: image/jpg\r\n\r\n", b"\0\0\r\n"),
    ],
)
def test_mjpeg_is_read_at_once_however_its_parts_are_framed(start, before, after):
    def respond(handler):
        begin(handler, 200, "Content-Type: multipart/x-mixed-replace;boundary=next")
        handler.wfile.write(start + after.join(before + jpeg for jpeg in JPEGS))
        handler.rfile.read()  # nothing follows the last frame until the client leaves

    with servers.serving(respond) as address:
        assert first(address) == [0, 1, 2]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 900), st.binary(max_size=30).filter(lambda junk: b"\xff" not in junk))
def test_jpegs_are_found_wherever_the_packets_divide_them(size, junk):
    PIL.Image.fromarray(PICTURES[0]).save(
        file := io.BytesIO(), "JPEG", exif=b"Exif\0\0" + JPEGS[1], progressive=True
    )
    jpegs = [file.getvalue(), *JPEGS]  # the first holds a thumbnail
    data = junk.join([b"", *jpegs[:2], JPEGS[0][:-40], *jpegs[2:]])
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    assert list(mjpeg.split(chunks)) == jpegs


@pytest.mark.parametrize("path", ["/snap.jpg", "/snap.cgi?a=b c"])
@pytest.mark.parametrize(
    ("kind", "has_length"),
    [
        ("image/jpeg", True),
        ("image/jpeg", False),
        ("image/png", True),
        ("application/octet-stream", True),
    ],
)
def test_a_snapshot_address_is_asked_again_and_again(path, kind, has_length):
    pictures = itertools.cycle(PICTURES)

    def respond(handler):
        body = images.encode(next(pictures), lossless=kind == "image/png")
        begin(handler, 200, f"Content-Type: {kind}", *[f"Content-Length: {len(body)}"] * has_length)
        handler.wfile.write(body)

    with servers.serving(respond) as address:
        start = time.monotonic()
        assert first(address + path, 4, fps=50) == [0, 1, 2, 0]
        assert time.monotonic() - start >= 3 / 50


def digest_camera(algorithm, qop, requests, before=()):
    """It takes the login `me` and `sé:cret`, and changes its nonce after two pictures."""
    name = (
        algorithm.lower()
        .removesuffix("-sess")
        .replace("-256", "_256" if "512" in algorithm else "256")
    )
    served = []

    def hashed(*parts):
        return hashlib.new(name.replace("-", ""), ":".join(parts).encode()).hexdigest()

    def respond(handler):
        requests.append(handler.path)
        nonce, header = f"n{len(served) // 2}", handler.headers.get("Authorization", "")
        said = dict(re.findall(r'(\w+)="?([^",]*)', header))
        count, own = said.get("nc", ""), said.get("cnonce", "")
        secret = hashed("me", "a, b", "sé:cret")
        secret = hashed(secret, nonce, own) if "sess" in algorithm else secret
        request = hashed("GET", handler.path, *[hashed("")] * (qop == "auth-int"))
        proof = hashed(secret, nonce, *([count, own, qop] if qop else []), request)
        if said.get("response") == proof and said.get("opaque") == "o":
            served.append(count)
            servers.send(handler, JPEGS[2])
        else:
            challenge = f'Digest realm="a, b", nonce="{nonce}", opaque="o", algorithm={algorithm}'
            offers = [*before, challenge + (f', qop="{qop}"' if qop else "")]
            begin(handler, 401, *(f"WWW-Authenticate: {offer}" for offer in offers))

    return respond


@pytest.mark.parametrize("qop", ["auth", "auth-int", None])
@pytest.mark.parametrize("algorithm", ["MD5", "MD5-sess", "SHA-256", "sha-256-sess", "SHA-512-256"])
def test_each_digest_logs_in_and_a_wrong_password_is_tried_once(algorithm, qop):
    before = ['Negotiate, Basic realm="a"', 'Digest nonce="x", algorithm=SHA3-999']
    with servers.serving(digest_camera(algorithm, qop, requests := [], before)) as address:
        assert first(address.replace("//", "//me:sé:cret@") + "/a?b=c", 4, fps=1000) == [2] * 4
        assert len(requests) == 6
        with pytest.raises(SourceFailed, match="password is wrong"):
            first(address.replace("//", "//me:other@"))
        assert len(requests) == 8


def test_the_digest_is_that_of_the_example_in_rfc_7616(monkeypatch):
    own = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ"
    monkeypatch.setattr(auth.secrets, "token_hex", lambda _: own)
    header = (
        'Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm=SHA-256, '
        'nonce="7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v"'
    )
    answer = auth.choose(auth.challenges([header])).answer(
        "Mufasa", "Circle of Life", "/dir/index.html"
    )
    assert "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1" in answer


@pytest.mark.parametrize("status", [408, 429, 503])
def test_a_camera_that_is_busy_at_first_is_retried(status):
    with (
        servers.serving(lambda handler: begin(handler, status)) as address,
        pytest.raises(SourceInterrupted, match=f"answers {status}"),
    ):
        first(address)


def test_an_unknown_kind_of_login_is_named():
    with (
        servers.serving(lambda handler: begin(handler, 401, "WWW-Authenticate: NTLM")) as address,
        pytest.raises(SourceFailed, match="not supported, 'ntlm'; allow Digest"),
    ):
        first(address.replace("//", "//me:secret@"))


def test_a_login_does_not_follow_a_redirect_to_another_server():
    logins = []

    def other(handler):
        logins.append(handler.headers["Authorization"])
        begin(handler, 401, 'WWW-Authenticate: Basic realm="other"')

    def own(handler):
        if handler.headers["Authorization"] == "Basic " + base64.b64encode(b"me:secret").decode():
            begin(handler, 302, f"Location: {target}")
        else:
            begin(handler, 401, 'WWW-Authenticate: Basic realm="own"')

    with servers.serving(other) as target, servers.serving(own) as address:  # noqa: SIM117
        with pytest.raises(SourceFailed, match="wrong or missing"):
            first(address.replace("//", "//me:secret@"))
    assert logins == [None]


def test_an_rtsp_digest_that_ffmpeg_lacks_is_not_called_a_wrong_password():
    class Camera(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                if line.lower().startswith(b"cseq"):
                    offer = b'WWW-Authenticate: Digest realm="c", nonce="n", algorithm="SHA-256"'
                    reply = b"RTSP/1.0 401 Unauthorized\r\n" + line + offer + b"\r\n\r\n"
                elif not line.strip():
                    self.wfile.write(reply)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            with pytest.raises(SourceFailed, match=r"SHA-256 digest.*algorithm to MD5"):
                first(f"rtsp://me:secret@127.0.0.1:{server.server_address[1]}/live")
        finally:
            server.shutdown()


def video(container_format, codec="libx264", pictures=None):
    """Noise makes it larger than FFmpeg's buffers."""
    noise = np.random.default_rng(0).integers(0, 256, (12, 128, 128, 3), np.uint8)
    with av.open(file := io.BytesIO(), "w", container_format) as container:
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "1"}
        out = container.add_stream(codec, 10, options if codec == "libx264" else {})
        out.width, out.height, out.pix_fmt = 128, 128, "yuvj420p"
        for number, image in enumerate(pictures or noise):
            frame = av.VideoFrame.from_ndarray(image)
            frame.pts, frame.time_base = number, Fraction(1, 10)
            container.mux(out.encode(frame))
        container.mux(out.encode())
    return file.getvalue()


@pytest.mark.parametrize("has_ranges", [False, True])
@pytest.mark.parametrize("kind", ["mpegts", "mp4", "h264", "matroska", "flv", "mjpeg", "mpjpeg"])
def test_a_finite_stream_plays_once_with_or_without_ranges(kind, has_ranges):
    body = video(kind, "mjpeg" if "jpeg" in kind else "libx264")

    def respond(handler):
        asked = has_ranges and handler.headers["Range"]
        part = body[int(re.search(r"\d+", asked)[0]) :] if asked else body
        ranges = ["Accept-Ranges: bytes"] * has_ranges
        begin(handler, 206 if asked else 200, f"Content-Length: {len(part)}", *ranges)
        handler.wfile.write(part)

    with servers.serving(respond) as address:
        times = [frame.seconds for frame in open_source(SourceSpec(address)).frames()]
    assert len(times) == 12 and times == sorted(set(times))


def test_a_stream_of_unknown_length_ends_only_if_it_would_repeat():
    red, blue = (video("mpegts", pictures=views(name, 5)) for name in ("red", "blue"))
    bodies = iter([red, blue, red, red])

    def respond(handler):
        begin(handler)
        handler.wfile.write(next(bodies))

    with servers.serving(respond) as address:
        source = open_source(SourceSpec(address))
        with pytest.raises(SourceInterrupted, match="the stream ended"):
            list(source.frames())
        assert len(list(source.frames())) == 5


@pytest.mark.parametrize(
    ("kind", "has_length"), [("multipart/x-mixed-replace", True), ("video/x-motion-jpeg", False)]
)
def test_a_saved_mjpeg_stream_plays_once(kind, has_length):
    body = b"\r\n--next\r\n\r\n".join(JPEGS)

    def respond(handler):
        begin(handler, 200, f"Content-Type: {kind}", *[f"Content-Length: {len(body)}"] * has_length)
        handler.wfile.write(body)

    with servers.serving(respond) as address:
        assert len(list(open_source(SourceSpec(address)).frames())) == 3


def test_a_download_that_breaks_is_reported(capfd):
    body = video("mpegts")
    with servers.serving(lambda h: servers.send(h, body[:-30_000], length=len(body))) as address:
        *frames, last = open_source(SourceSpec(address)).frames()
    assert len(frames) > 8 and isinstance(last, Damaged) and "connection broke" in last.message
    assert not capfd.readouterr().err


@pytest.mark.parametrize("login", ["", "me:sé:cret@"])
def test_a_playlist_over_plain_http_is_played(login):
    segment = video("mpegts", pictures=views("red", 5))
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:0.5,\na.ts\n#EXT-X-ENDLIST\n"

    def respond(handler):
        if login and "SHA-256" not in handler.headers.get("Authorization", ""):
            begin(handler, 401, 'WWW-Authenticate: Digest nonce="n", algorithm=SHA-256')
        else:
            servers.send(handler, segment if handler.path.endswith(".ts") else playlist)

    with servers.serving(respond) as address:
        url = address.replace("//", f"//{login}") + "/live.m3u8"
        assert len(list(open_source(SourceSpec(url)).frames())) == 5


def test_a_slow_camera_stays_up_and_a_silent_one_goes_down(monkeypatch):
    monkeypatch.setattr(stream, "SILENCE_S", 0.05)

    def respond(handler):
        begin(handler, 200, "Content-Type: multipart/x-mixed-replace")
        for _ in range(6):
            time.sleep(0.3)
            handler.wfile.write(JPEGS[0])
        handler.rfile.read()

    with servers.serving(respond) as address:
        frames = open_source(SourceSpec(address)).frames()
        assert len(list(itertools.islice(frames, 6))) == 6
        with pytest.raises(SourceInterrupted, match="silent"):
            next(frames)


@pytest.mark.parametrize(
    ("gaps", "fps", "seconds"),
    [([0, 0], None, 30), ([0.04] * 3, None, 2.5), ([0, 5, 0], None, 15), ([], 0.05, 60)],
)
def test_the_limit_of_silence_follows_the_cameras_rate(monkeypatch, gaps, fps, seconds):
    limit, times = silence.SilenceLimit(2.5, fps), itertools.accumulate([0, *gaps])
    with monkeypatch.context() as patch:
        patch.setattr(silence.time, "monotonic", lambda: next(times))
        for _ in range(len(gaps) + 1):
            limit.note_frame()
    assert limit.seconds == seconds
