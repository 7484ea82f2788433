import itertools
import subprocess
import sys

import psutil
import pytest

from owcl_stream.sources import gstreamer
from owcl_stream.sources.frame import SourceFailed, SourceInterrupted
from owcl_stream.sources.spec import SourceSpec, open_source
from tests.command import eventually
from tests.programs import program

SMALL = "video/x-raw,width=64,height=48"


@pytest.fixture(autouse=True)
def _installed():
    program("gst-launch-1.0")


def launched(parent=None):
    return [
        child for child in psutil.Process(parent).children() if child.name() == "gst-launch-1.0"
    ]


@pytest.mark.parametrize("sink", ["", " ! videoconvert ! appsink drop=true"])
def test_a_gstreamer_pipeline_gives_its_frames(sink):
    pipeline = "videotestsrc pattern=red num-buffers=5 ! video/x-raw,width=64,height=48" + sink
    frames = list(open_source(SourceSpec(pipeline)).frames())
    assert [frame.image.shape for frame in frames] == [(48, 64, 3)] * 5
    assert frames[0].image.mean(axis=(0, 1)) == pytest.approx([255, 0, 0], abs=5)


def test_an_endless_pipeline_can_be_closed():
    frames = open_source(SourceSpec("videotestsrc ! videoconvert")).frames()
    assert len(list(itertools.islice(frames, 3))) == 3
    frames.close()
    assert not launched()


@pytest.mark.parametrize(
    ("start", "cause"), [("nosuchsrc", 'no element "nosuchsrc"'), ("( videotestsrc", "syntax")]
)
def test_a_wrong_pipeline_gives_its_cause(start, cause):
    with pytest.raises(SourceFailed, match=cause):
        list(open_source(SourceSpec(f"{start} ! videoconvert")).frames())


@pytest.mark.parametrize(
    "headers",
    [
        r'extra-headers="headers,Authorization=\"Bearer secret\""',
        "extra-headers='Authorization: Bearer secret'",
        "cookies=<session=secret>",
    ],
)
def test_a_token_in_a_header_is_in_no_name_or_error(headers):
    source = open_source(SourceSpec(f"souphttpsrc {headers} ! nosuchdec"))
    assert source.name == "souphttpsrc ! nosuchdec"
    with pytest.raises(SourceFailed, match="cannot be read") as raised:
        list(source.frames())
    assert "secret" not in str(raised.value)


def test_a_pipeline_that_hangs_is_ended_and_can_be_started_again():
    source = open_source(SourceSpec(f"videotestsrc is-live=true ! {SMALL}"))
    list(itertools.islice(frames := source.frames(), 4))  # which show its rate
    launched()[0].suspend()
    with pytest.raises(SourceInterrupted, match="hangs"):
        list(frames)
    assert not launched()
    assert next(source.frames()).image.shape == (48, 64, 3)


def test_a_pipeline_that_never_gives_a_frame_is_ended(monkeypatch):
    monkeypatch.setattr(gstreamer, "FIRST_FRAME_S", 0.3)
    monkeypatch.setattr(gstreamer, "NEXT_FRAME_S", 0.3)
    with pytest.raises(SourceInterrupted, match="hangs"):
        list(open_source(SourceSpec(f"appsrc ! {SMALL},format=I420")).frames())
    assert not launched()


def test_a_pipeline_whose_frames_change_size_is_interrupted():
    parts = [
        f"videotestsrc num-buffers=3 ! video/x-raw,width={n},height={n} ! c." for n in (64, 96)
    ]
    source = open_source(SourceSpec(f"concat name=c {' '.join(parts)} c. ! identity"))
    with pytest.raises(SourceInterrupted, match="size of its frames has changed"):
        list(source.frames())


def test_a_pipeline_that_hangs_does_not_outlive_a_reader_that_is_killed():
    script = (
        "from owcl_stream.sources.gstreamer import GStreamer\n"
        "for _ in GStreamer('videotestsrc ! identity').frames(): input('reading\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as reader:
        reader.stdout.readline()
        (child,) = launched(reader.pid)
        child.suspend()
        reader.kill()

    def is_dead():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(is_dead)


@pytest.fixture
def argus(tmp_path, monkeypatch):
    """Makes the real gst-launch-1.0 print a line first, as nvarguscamerasrc does."""
    real = program("gst-launch-1.0")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def prints(line, stream=1):
        (script := tmp_path / "gst-launch-1.0").write_text(
            f'#!/bin/sh\necho "{line}" >&{stream}\nexec {real} "$@"\n'
        )
        script.chmod(0o755)

    return prints


def test_what_an_element_prints_does_not_spoil_the_frames(argus):
    argus("GST_ARGUS: Creating output stream")
    source = open_source(SourceSpec(f"videotestsrc is-live=true num-buffers=3 ! {SMALL}"))
    assert len(list(source.frames())) == 3


@pytest.mark.parametrize("frames", [0, 3])
def test_a_live_pipeline_that_ends_normally_is_retried(frames):
    pipeline = f"videotestsrc is-live=true ! {SMALL} ! identity eos-after={frames + 1}"
    with pytest.raises(SourceInterrupted, match="the stream ended"):
        list(open_source(SourceSpec(pipeline)).frames())


def test_a_csi_cameras_failure_is_retried_with_its_cause(argus):
    argus(
        "Error generated. gstnvarguscamerasrc.cpp, execute:656 Failed to create CaptureSession", 2
    )
    source = open_source(SourceSpec(f"videotestsrc is-live=true ! {SMALL} ! identity eos-after=1"))
    with pytest.raises(SourceInterrupted, match=r"CaptureSession; .* restart nvargus-daemon"):
        list(source.frames())


@pytest.mark.parametrize(
    "pipeline",
    [
        "nvarguscamerasrc sensr-id=0 ! nvvidconv",
        "videotestsrc name=nvarguscamerasrc0 ! audioconvert",
    ],
)
def test_a_mistake_in_a_csi_cameras_pipeline_is_not_blamed_on_the_camera(pipeline):
    with pytest.raises(SourceFailed, match=r"erroneous pipeline.*nvargus") as raised:
        list(open_source(SourceSpec(pipeline)).frames())
    assert "cable" not in str(raised.value)


def test_a_recording_with_no_frame_is_an_error():
    with pytest.raises(SourceFailed, match="ended with no frame"):
        list(open_source(SourceSpec(f"videotestsrc num-buffers=0 ! {SMALL}")).frames())


def test_a_slow_camera_is_not_taken_for_a_hung_one(monkeypatch):
    monkeypatch.setattr(gstreamer, "NEXT_FRAME_S", 0.2)
    frames = open_source(SourceSpec(f"videotestsrc is-live=true ! {SMALL},framerate=2/1")).frames()
    assert len(list(itertools.islice(frames, 6))) == 6
    frames.close()
