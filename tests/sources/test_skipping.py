"""A consumer that is behind gets exact frames, though others are not decoded."""

import contextvars
import io

import av
import numpy as np
import pytest

from owcl_stream.sources import decoding, photos, video

FRAMES, UNWANTED = 150, 12
ENCODINGS = {
    "no B-frames": ("libx264", {"x264-params": "keyint=10:bframes=0"}),
    "open groups": ("libx264", {"x264-params": "keyint=10:bframes=3:b-adapt=0:open-gop=1"}),
    "intra refresh": ("libx264", {"x264-params": "keyint=10:bframes=0:intra-refresh=1"}),
    "one key frame": ("libx264", {"x264-params": "keyint=999:scenecut=0:bframes=3:b-adapt=0"}),
    "HEVC": ("libx265", {"x265-params": "keyint=10:log-level=none"}),
    "MPEG-4": ("mpeg4", {"g": "10", "bf": "2"}),
}


@pytest.fixture(scope="module")
def pictures():
    return [picture[::8, ::8].copy() for picture in photos.simulated_video("cat", FRAMES)]


def when_behind(frames, unwanted=UNWANTED, fraction=1.0):
    """All that a consumer gets which falls behind after the first frame."""

    class Behind(decoding.Consumer):
        def unwanted_frames(self):
            return unwanted if taken else 0

        def allowed_fraction(self, frame_s, fps):
            return fraction

    def consume():
        decoding.consumer.set(Behind())
        for frame in frames:
            taken.append(frame)

    taken = []
    contextvars.copy_context().run(consume)
    return taken


def save(path, pictures, codec, options):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 30, options, width=80, height=60)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_frame_is_exact_or_counted_as_skipped(pictures, tmp_path, encoding):
    path = save(tmp_path / "a.mp4", pictures, *ENCODINGS[encoding])
    whole = {frame.seconds: frame.image for frame in video.read(path)}
    frames = when_behind(video.read(path))
    assert len(whole) == FRAMES
    assert 5 < len(frames) < FRAMES / 5
    assert sum(1 + frame.skipped for frame in frames) == FRAMES
    assert frames[-1].seconds == max(whole)
    for frame in frames:
        assert np.array_equal(frame.image, whole[frame.seconds])


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("fraction", [0, 0.3])
def test_over_the_budget_exact_frames_keep_coming(pictures, tmp_path, encoding, fraction):
    path = save(tmp_path / "a.mp4", pictures, *ENCODINGS[encoding])
    whole = {frame.seconds: frame.image for frame in video.read(path)}
    frames = when_behind(video.read(path), 0, fraction)
    assert (len(frames) < FRAMES / 2) == (encoding not in ("one key frame", "intra refresh"))
    assert max(frame.skipped for frame in frames) < 25
    assert sum(1 + frame.skipped for frame in frames) == FRAMES
    for frame in frames:
        assert np.array_equal(frame.image, whole[frame.seconds])


def test_the_frames_before_a_key_frame_are_not_decoded(pictures):
    class Counted:
        def __init__(self, packet):
            self.packet = packet

        def __getattr__(self, name):
            return getattr(self.packet, name)

        def decode(self):
            decoded.append(self)
            return self.packet.decode()

    decoded, file = [], io.BytesIO()
    file.name = "a.mp4"
    save(file, pictures, *ENCODINGS["no B-frames"]).seek(0)
    with av.open(file) as container:
        when_behind(
            decoding.Decoder(container.streams.video[0]).decode(map(Counted, container.demux()))
        )
    # The first second shows the decoder that it can start again from a key frame.
    assert len([p for p in decoded if p.size and p.pts * p.time_base >= 1]) < (FRAMES - 30) / 2
