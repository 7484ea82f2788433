import json
import shutil
import socket
from types import SimpleNamespace

import numpy as np
import pytest

from owcl_stream import OwclError
from owcl_stream.runtime import cuda
from owcl_stream.storage import integrity
from owcl_stream.storage.state import State
from owcl_stream.tools.doctor import bundles, cameras, devices, disk, libraries, states
from owcl_stream.tools.doctor.finding import Finding, from_error
from owcl_stream.tools.doctor.probe import ProbeOutcome
from tests.command import Owcl, eventually
from tests.things import views

GOOD, BAD = ProbeOutcome(True, ""), ProbeOutcome(False, "its libraries did not load")


def problems(findings):
    """Each warning or fault as one line. Every one must have a hint."""
    findings = [finding for finding in findings if finding.status != "ok"]
    assert all(finding.hint for finding in findings)
    return [f"{finding.status}: {finding.what}; {finding.hint}" for finding in findings]


def parse(printed):
    return [SimpleNamespace(**line, hint=line["cure"]) for line in printed]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def install(folder, name):
    (folder / f"{name.replace('-', '_')}-1.dist-info").mkdir()
    (folder / f"{name.replace('-', '_')}-1.dist-info" / "METADATA").write_text(f"Name: {name}\n")


def test_a_correct_setup_passes_with_the_sources_of_run_and_is_not_changed(
    recognizer, state, camera, tmp_path, monkeypatch
):
    recognizer.teach("red", views("red"))
    copy = shutil.copytree(state, tmp_path / "copy")  # with its log, as after a crash
    (copy / "store.sqlite-shm").unlink()
    before = files(copy)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    text = f"[run]\nstate = '{copy}'\nsource = ['{camera.address}']\n"
    (config := tmp_path / "owcl.toml").write_text(text)
    found = parse(Owcl(config)("doctor"))
    parts = {"libraries", "providers", "bundle", "cameras", "state", "disk"}
    assert {finding.part for finding in found if finding.status == "ok"} == parts
    text = " ".join(finding.what for finding in found)
    for fact in ("gives frames of 64 × 64", "reference image correctly", "1 lesson"):
        assert fact in text
    (copy / "store.sqlite-shm").unlink()  # SQLite's index of the log, which any reader makes
    assert files(copy) == before
    assert not (tmp_path / "cache").exists()


def test_all_faults_are_reported_together_without_passwords(owcl, bundle, state, tmp_path):
    broken = shutil.copytree(bundle.folder, tmp_path / "broken")
    (broken / "fp16.onnx").write_bytes(b"cut")
    State(state).create()
    State(state).store.write_bytes(b"no database" * 100)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"rtsp://admin:hunter2@127.0.0.1:{closed.getsockname()[1]}/a"
        sources = (f"--source={url}" for url in (address.replace("//", "/"), address))
        done = owcl.run("doctor", "--model", broken, *sources, status=1)
    assert "hunter2" not in done.stdout + done.stderr
    found = parse(map(json.loads, done.stdout.splitlines()))
    faults = {f.part: problems([f])[0] for f in found if f.status == "fault"}
    assert "fp16.onnx is missing or damaged" in faults["bundle"]
    assert "rtsp://127.0.0.1" in faults["cameras"]
    assert "owcl restore" in faults["state"]


def test_the_doctor_reports_even_when_a_library_does_not_load(owcl, tmp_path, monkeypatch):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1 is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    found = problems(parse(owcl("doctor", status=1)))
    assert found[0].startswith("fault: OpenCV does not load: libGL.so.1 is missing")


def test_a_running_pipeline_is_asked_and_a_silent_camera_times_out(
    owcl, state, camera, client, monkeypatch
):
    with owcl.running("run", "--source", camera.address, "--no-console"):
        eventually(client.latest)
        (found,) = cameras.check([camera.address], State(state))
        assert (found.status, "running in the pipeline" in found.what) == ("ok", True)
        camera.sees = None
        monkeypatch.setattr(cameras, "TIMEOUT_S", 0.5)
        stopped = eventually(lambda: problems(cameras.check([], State(state))))
        assert stopped[0].startswith("fault: ")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert "gave no frame in 0.5 s" in problems(cameras.check([address], State(state)))[0]


def test_a_fault_has_the_errors_own_hint_or_else_the_default():
    with_hint, without = OwclError("a; b", "do this"), OwclError("a; b")
    assert from_error("state", with_hint, "default") == Finding("state", "fault", "a; b", "do this")
    assert from_error("state", without, "default") == Finding("state", "fault", "a; b", "default")


def test_no_socket_is_opened_for_pushed_frames(tmp_path):
    for address in (f"ipc://{tmp_path}/frames", "tcp://127.0.0.1:6930"):
        (found,) = problems(cameras.check([address], None))
        assert found.startswith(f"warning: {address} was not tried")
    assert not list(tmp_path.iterdir())


def test_conflicting_packages_are_faults(tmp_path, monkeypatch):
    for name in ("onnxruntime", "onnxruntime-gpu", "opencv-python"):
        install(tmp_path, name)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("platform.release", lambda: "6.1.0-amd64")
    (both,) = problems(libraries.check())
    assert "both installed" in both
    monkeypatch.setattr("platform.release", lambda: "5.15.148-tegra")
    monkeypatch.setattr(np, "__version__", "2.2.6")
    _, opencv, numpy = problems(libraries.check())
    assert "pip uninstall opencv-python" in opencv
    assert "numpy<2" in numpy


@pytest.mark.parametrize(
    ("has_driver", "device", "outcomes", "expected"),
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
def test_an_unused_gpu_is_reported(tmp_path, monkeypatch, has_driver, device, outcomes, expected):
    (card := tmp_path / "0000:01:00.0").mkdir()
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x030000\n")
    monkeypatch.setattr(devices, "_PCI", tmp_path)
    monkeypatch.setattr(cuda, "has_gpu", lambda: has_driver)
    assert [line.split(":")[0] for line in problems(devices.check(device, outcomes))] == expected


def test_a_wrong_or_absent_bundle_is_a_fault(
    recognizer, state, other_bundle, tmp_path, monkeypatch
):
    recognizer.teach("red", views("red"))
    wrong = shutil.copytree(other_bundle.folder, tmp_path / "wrong")
    reference = other_bundle.reference()
    np.savez(wrong / "reference.npz", crop=reference.crop, embeddings=-reference.embeddings)
    summary = integrity.check(State(state).store)
    another, embedding = problems(bundles.check(str(wrong), summary, {"cpu": GOOD}))
    assert "owcl migrate" in another
    assert "reference picture is wrong" in embedding
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert "has not been exported" in problems(bundles.check(None, None, {"cpu": GOOD}))[0]
    assert not (tmp_path / "cache").exists()


def test_a_stale_head_and_a_readable_store_are_reported(recognizer, state):
    place = State(state)
    stale = place.head.read_bytes()
    recognizer.teach("red", views("red"))
    summary, _ = states.check_store(place)
    assert not problems([*states.check_head(place, summary), *states.check_permissions(place)])
    for content, cause in ((stale, "out of date"), (b"cut", "missing or damaged")):
        place.head.write_bytes(content)
        assert cause in problems(states.check_head(place, summary))[0]
    state.chmod(0o755)
    assert problems(states.check_permissions(place))[0].startswith("warning")
    place.store.chmod(0o644)
    assert problems(states.check_permissions(place))[0].startswith("fault")


def test_a_full_disk_and_a_network_disk_are_reported(tmp_path, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(tmp_path / "nas"), fstype="nfs4"),
    ]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**40))
    assert not problems(disk.check(tmp_path / "nas2" / "state"))
    assert "network file system" in problems(disk.check(tmp_path / "nas" / "state"))[0]
    (tmp_path / "file").touch()
    assert "cannot be written" in problems(disk.check(tmp_path / "file" / "state"))[0]
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**20))
    assert problems(disk.check(tmp_path))[0].startswith(f"fault: {tmp_path} has 1 MiB free")
