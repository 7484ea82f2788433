import json
import shutil
import socket
from types import SimpleNamespace

import numpy as np
import pytest

from owcl_stream.runtime import cuda
from owcl_stream.storage import integrity
from owcl_stream.storage.state import State
from owcl_stream.tools.doctor import bundles, cameras, devices, disk, libraries, states
from owcl_stream.tools.doctor.probe import ProbeOutcome
from tests.command import Owcl, eventually
from tests.things import views

GOOD, BAD = ProbeOutcome(True, ""), ProbeOutcome(False, "its libraries did not load")


def troubles(findings):
    """Each as one line. None may come without a cure."""
    findings = [one for one in findings if one.status != "ok"]
    assert all(one.cure for one in findings)
    return [f"{one.status}: {one.what}; {one.cure}" for one in findings]


def lines(printed):
    return [SimpleNamespace(**one) for one in printed]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def install(folder, name):
    (folder / f"{name.replace('-', '_')}-1.dist-info").mkdir()
    (folder / f"{name.replace('-', '_')}-1.dist-info" / "METADATA").write_text(f"Name: {name}\n")


def test_a_sound_set_up_passes_on_the_sources_of_run_and_is_left_as_it_was(
    recognizer, state, camera, tmp_path, monkeypatch
):
    recognizer.teach("red", views("red"))
    copy = shutil.copytree(state, tmp_path / "copy")  # with its log, as after a crash
    (copy / "store.sqlite-shm").unlink()
    before = files(copy)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    text = f"[run]\nstate = '{copy}'\nsource = ['{camera.address}']\n"
    (config := tmp_path / "owcl.toml").write_text(text)
    found = lines(Owcl(config)("doctor"))
    parts = {"libraries", "providers", "bundle", "cameras", "state", "disk"}
    assert {one.part for one in found if one.status == "ok"} == parts
    said = " ".join(one.what for one in found)
    for fact in ("gives frames of 64 × 64", "reference picture rightly", "1 lesson"):
        assert fact in said
    (copy / "store.sqlite-shm").unlink()  # SQLite's index of the log, which any reader makes
    assert files(copy) == before
    assert not (tmp_path / "cache").exists()


def test_every_fault_is_named_at_once_and_no_password_is(owcl, bundle, state, tmp_path):
    broken = shutil.copytree(bundle.folder, tmp_path / "broken")
    (broken / "fp16.onnx").write_bytes(b"cut")
    State(state).create()
    State(state).store.write_bytes(b"no database" * 100)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"rtsp://admin:hunter2@127.0.0.1:{closed.getsockname()[1]}/a"
        sources = (f"--source={one}" for one in (address.replace("//", "/"), address))
        done = owcl.run("doctor", "--model", broken, *sources, status=1)
    assert "hunter2" not in done.stdout + done.stderr
    found = lines(map(json.loads, done.stdout.splitlines()))
    faults = {one.part: troubles([one])[0] for one in found if one.status == "fault"}
    assert "fp16.onnx is missing or damaged" in faults["bundle"]
    assert "rtsp://127.0.0.1" in faults["cameras"]
    assert "owcl restore" in faults["state"]


def test_it_answers_when_a_library_does_not_load(owcl, tmp_path, monkeypatch):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1 is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    found = troubles(lines(owcl("doctor", status=1)))
    assert found[0].startswith("fault: OpenCV does not load: libGL.so.1 is missing")


def test_a_running_pipeline_is_asked_and_a_silent_camera_is_given_up_on(
    owcl, state, camera, client, monkeypatch
):
    with owcl.running("run", "--source", camera.address, "--no-console"):
        eventually(client.latest)
        (found,) = cameras.check([camera.address], State(state))
        assert (found.status, "running in the pipeline" in found.what) == ("ok", True)
        camera.sees = None
        monkeypatch.setattr(cameras, "LIMIT_S", 0.5)
        stopped = eventually(lambda: troubles(cameras.check([], State(state))))
        assert stopped[0].startswith("fault: ")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert "gave no frame in 0.5 s" in troubles(cameras.check([address], State(state)))[0]


def test_no_socket_is_opened_for_pushed_frames(tmp_path):
    for address in (f"ipc://{tmp_path}/frames", "tcp://127.0.0.1:6930"):
        (found,) = troubles(cameras.check([address], None))
        assert found.startswith(f"warning: {address} was not tried")
    assert not list(tmp_path.iterdir())


def test_packages_that_displace_one_another(tmp_path, monkeypatch):
    for name in ("onnxruntime", "onnxruntime-gpu", "opencv-python"):
        install(tmp_path, name)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("platform.release", lambda: "6.1.0-amd64")
    (both,) = troubles(libraries.check())
    assert "both installed" in both
    monkeypatch.setattr("platform.release", lambda: "5.15.148-tegra")
    monkeypatch.setattr(np, "__version__", "2.2.6")
    _, opencv, numpy = troubles(libraries.check())
    assert "pip uninstall opencv-python" in opencv
    assert "numpy<2" in numpy


@pytest.mark.parametrize(
    ("has_driver", "device", "tried", "expected"),
    [
        (True, "auto", {"tensorrt": GOOD, "cuda": GOOD, "cpu": GOOD}, []),
        (True, "auto", {"tensorrt": BAD, "cuda": GOOD, "cpu": GOOD}, ["warning"]),
        (True, "auto", {"tensorrt": BAD, "cuda": BAD, "cpu": GOOD}, ["fault", "fault"]),
        (True, "tensorrt", {"tensorrt": BAD}, ["fault"]),
        (True, "cpu", {"cpu": GOOD}, ["warning"]),
        (False, "auto", {"cpu": GOOD}, ["fault"]),
        (False, "cpu", {"cpu": GOOD}, ["warning"]),
    ],
)
def test_a_gpu_that_stands_idle(tmp_path, monkeypatch, has_driver, device, tried, expected):
    (card := tmp_path / "0000:01:00.0").mkdir()
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x030000\n")
    monkeypatch.setattr(devices, "_PCI", tmp_path)
    monkeypatch.setattr(cuda, "has_gpu", lambda: has_driver)
    assert [one.split(":")[0] for one in troubles(devices.check(device, tried))] == expected


def test_a_bundle_that_is_wrong_or_absent(recognizer, state, other_bundle, tmp_path, monkeypatch):
    recognizer.teach("red", views("red"))
    wrong = shutil.copytree(other_bundle.folder, tmp_path / "wrong")
    reference = other_bundle.reference()
    np.savez(wrong / "reference.npz", crop=reference.crop, embeddings=-reference.embeddings)
    held = integrity.check(State(state).store)
    another, embedding = troubles(bundles.check(str(wrong), held, {"cpu": GOOD}))
    assert "owcl migrate" in another
    assert "reference picture is wrong" in embedding
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert "has not been exported" in troubles(bundles.check(None, None, {"cpu": GOOD}))[0]
    assert not (tmp_path / "cache").exists()


def test_a_stale_head_and_an_open_store(recognizer, state):
    place = State(state)
    stale = place.head.read_bytes()
    recognizer.teach("red", views("red"))
    held, _ = states.store(place)
    assert not troubles([*states.head(place, held), *states.permissions(place)])
    for content, cause in ((stale, "out of date"), (b"cut", "missing or damaged")):
        place.head.write_bytes(content)
        assert cause in troubles(states.head(place, held))[0]
    state.chmod(0o755)
    assert troubles(states.permissions(place))[0].startswith("warning")
    place.store.chmod(0o644)
    assert troubles(states.permissions(place))[0].startswith("fault")


def test_a_full_disk_and_a_network_one(tmp_path, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(tmp_path / "nas"), fstype="nfs4"),
    ]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**40))
    assert not troubles(disk.check(tmp_path / "nas2" / "state"))
    assert "network file system" in troubles(disk.check(tmp_path / "nas" / "state"))[0]
    (tmp_path / "file").touch()
    assert "cannot be written" in troubles(disk.check(tmp_path / "file" / "state"))[0]
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**20))
    assert troubles(disk.check(tmp_path))[0].startswith(f"fault: {tmp_path} has 1 MiB free")
