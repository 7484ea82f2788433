import socketserver
import threading

import numpy as np
import pytest

from owcl_stream import OwclError
from owcl_stream.sources.frame import SourceFailed, SourceInterrupted
from owcl_stream.sources.spec import SourceSpec, open_source
from tests import servers
from tests.things import save_video, view, views


def test_an_http_camera_gives_live_frames_until_it_is_interrupted():
    stream = iter(views("red", 40))
    with servers.serving(servers.camera(lambda: next(stream, None))) as address:
        frames = open_source(SourceSpec(address)).frames()
        first = next(frames)
        with pytest.raises(SourceInterrupted):
            list(frames)
    assert first.seconds is None
    assert np.abs(first.image.astype(int) - view("red")).mean() < 5


def test_a_video_behind_an_address_plays_once(tmp_path):
    body = save_video(tmp_path / "a.mkv", views("red", 7)).read_bytes()
    with servers.serving(lambda handler: servers.send(handler, body)) as address:
        assert len(list(open_source(SourceSpec(address)).frames())) == 7


def test_a_wrong_address_is_reported_without_its_secrets():
    with servers.serving(lambda handler: servers.send(handler, b"", 404)) as address:
        url = address.replace("//", "//me:se@cret@") + "/secret?key=secret"
        source = open_source(SourceSpec(url))
        with pytest.raises(SourceFailed, match=f"^{address} cannot be read.*404") as failure:
            list(source.frames())
    assert source.name == address
    assert "cret" not in str(failure.value)


def test_an_rtsp_relay_whose_camera_is_not_there_yet_is_tried_again():
    class Relay(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"RTSP/1.0 404 Not Found\r\nCSeq: 1\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        source = open_source(SourceSpec(f"rtsp://127.0.0.1:{server.server_address[1]}/camera"))
        with pytest.raises(SourceInterrupted, match="404"):
            list(source.frames())


@pytest.mark.parametrize(("where", "cause"), [("987", "no camera"), ("a://b", "is no source")])
def test_a_source_that_does_not_exist_is_refused_before_it_starts(where, cause):
    with pytest.raises(OwclError, match=cause):
        open_source(SourceSpec(where))
