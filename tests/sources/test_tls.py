"""Cameras behind TLS: a server that cannot prove its name gets no request, and so no password."""

import base64
from contextlib import closing

import av
import pytest

from owcl_stream import OwclError
from owcl_stream.sources.frame import SourceInterrupted
from owcl_stream.sources.spec import SourceSpec, open_source
from owcl_stream.sources.tls import Trust
from tests import programs, rtsp, servers
from tests.command import eventually
from tests.things import view, views


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return servers.self_signed(tmp_path_factory.mktemp("tls"), "IP:127.0.0.1")


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return servers.self_signed(tmp_path_factory.mktemp("tls"), "DNS:other.example")


def first(where, certificate=None, server_name=None):
    trust = certificate and Trust(str(certificate), server_name)
    with closing(open_source(SourceSpec(where, trust=trust)).frames()) as frames:
        return next(frames).image


def recording(paths):
    """A camera that notes each request."""
    return lambda handler: (
        paths.append(handler.path) or servers.camera(lambda: view("red"))(handler)
    )


def test_https_needs_a_trusted_certificate_for_its_host(own, other, monkeypatch):
    with servers.serving(recording(paths := []), other) as address:
        with pytest.raises(SourceInterrupted, match=r"certificate is refused \(self.signed"):
            first(address)
        for url in (address, address.replace("127.0.0.1", "localhost")):
            with pytest.raises(SourceInterrupted, match=r"certificate is refused .* mismatch"):
                first(url, other)
        with pytest.raises(SourceInterrupted, match="certificate is refused"):
            first(address, own, "other.example")
        assert not paths
        assert first(address, other, "other.example").shape == (64, 64, 3)
    with servers.serving(recording(paths), own) as address:
        assert first(address, own).shape == (64, 64, 3)
        monkeypatch.setenv("SSL_CERT_FILE", str(own))  # as the system's authorities
        assert first(address).shape == (64, 64, 3)


def test_the_server_behind_a_redirect_is_verified_too(own, other):
    def redirect(handler):
        handler.send_response(302)
        handler.send_header("Location", target)
        handler.end_headers()

    with servers.serving(redirect, own) as address:
        with servers.serving(recording(paths := []), other) as target:
            with pytest.raises(SourceInterrupted, match="certificate"):
                first(address, own)
            assert not paths
        with servers.serving(recording(paths), own) as target:
            assert first(address, own).shape == (64, 64, 3)


def test_the_servers_of_hls_segments_are_verified_too(own, other, tmp_path, capfd):
    with av.open(str(tmp_path / "a.ts"), "w") as video:
        stream = video.add_stream("libx264", 20, width=64, height=64)
        for image in [*views("red", 20), None]:
            video.mux(stream.encode(None if image is None else av.VideoFrame.from_ndarray(image)))
    login, paths = "Basic " + base64.b64encode(b"me:p#ss").decode(), []

    def respond(handler):
        paths.append(handler.path)
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n" + f"#EXTINF:1,\n{segment}\n" * 2
        playlist += "#EXT-X-ENDLIST\n"
        if handler.headers["Authorization"] != login:
            handler.send_response(401)
            handler.send_header("WWW-Authenticate", 'Basic realm="camera"')
            handler.end_headers()
        elif handler.path.endswith(".ts"):
            servers.send(handler, (tmp_path / "a.ts").read_bytes())
        else:
            servers.send(handler, playlist.encode())

    with servers.serving(respond, own) as address, servers.serving(respond, other) as impostor:
        url, segment = address.replace("//", "//me:p#ss@") + "/secret/live.m3u8", "a.ts"
        assert len(list(open_source(SourceSpec(url, trust=Trust(str(own)))).frames())) == 40
        segment = f"{impostor}/b.ts"
        with pytest.raises(SourceInterrupted, match="certificate verify failed") as refusal:
            first(url, own)
    assert "/b.ts" not in paths
    assert "secret" not in str(refusal.value)
    assert not capfd.readouterr().err


def test_rtsps_needs_a_trusted_certificate_for_its_host(own, other, tmp_path):
    port, secure = programs.free_port(), programs.free_port()
    settings = {
        "rtspEncryption": "optional",
        "rtspsAddress": f"127.0.0.1:{secure}",
        "rtspServerCert": str(other),
        "rtspServerKey": str(other.with_suffix(".key")),
    }
    url = f"rtsps://127.0.0.1:{secure}/open"
    with rtsp.mediamtx(tmp_path, port, **settings), rtsp.Camera(f"rtsp://127.0.0.1:{port}/open"):
        assert eventually(lambda: first(url, other, "other.example").shape) == (64, 64, 3)
        for certificate in (None, own, other):
            with pytest.raises(SourceInterrupted, match="certificate is refused"):
                first(url, certificate)


def test_a_certificate_that_would_do_nothing_is_refused(own):
    with pytest.raises(OwclError, match="https:// or rtsps://"):
        first("rtsp://127.0.0.1/a", own)
    with pytest.raises(OwclError, match="not in PEM format"):
        first("https://127.0.0.1/a", own.with_suffix(".key"))
