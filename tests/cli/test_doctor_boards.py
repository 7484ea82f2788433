"""The doctor on a stand-in for a Jetson, and its options --whole-frame and --report."""

import json
import shutil

import numpy as np
import pytest

from owcl_stream import Recognizer
from owcl_stream.runtime import jetson
from owcl_stream.runtime.buffers import Buffers
from owcl_stream.storage import integrity
from owcl_stream.storage.state import State
from owcl_stream.tools.doctor import boards, bundles, probe
from tests.cli.test_doctor import GOOD, problems
from tests.things import views


@pytest.fixture
def board(tmp_path, monkeypatch):
    """A function that makes this machine look like a Jetson with 12 cores."""
    monkeypatch.setattr("platform.release", lambda: "5.15.148-tegra")
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setattr(jetson, "_RELEASE_FILE", tmp_path / "nv_tegra_release")
    monkeypatch.setattr(boards, "_CPUS", tmp_path)

    def set_up(revision, online):
        (tmp_path / "nv_tegra_release").write_text(
            f"# R36 (release), REVISION: {revision}, GCID: 1"
        )
        for core in range(12):
            (tmp_path / f"cpu{core}").mkdir(exist_ok=True)
            (tmp_path / f"cpu{core}" / "online").write_text(f"{int(core < online)}\n")

    return set_up


def test_an_old_jetpack_and_offline_cores_are_reported(board):
    board("4.3", online=12)
    assert not problems(boards.check())
    board("3.0", online=8)
    jetpack, cores = problems(boards.check())
    assert jetpack.startswith("fault") and "JetPack 6.1" in jetpack
    assert "8, 9, 10, 11 are offline" in cores and "nvpmodel" in cores


def test_the_doctor_survives_a_runtime_that_aborts_on_import(board, tmp_path, monkeypatch, capfd):
    (tmp_path / "onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    board("4.3", online=8)
    with pytest.raises(SystemExit, match="1"):
        boards.exit_if_the_runtime_crashes()
    assert "nvpmodel" in json.loads(capfd.readouterr().out)["cure"]


def test_the_doctor_checks_the_mode_that_a_run_would_use(
    object_bundle, bundle, state, tmp_path, monkeypatch
):
    monkeypatch.setattr(bundles, "_check_reference", lambda *_: [])
    broken = shutil.copytree(object_bundle.folder, tmp_path / "broken")
    (broken / "finder" / "fp32.onnx").write_bytes(b"cut")

    def found(model, store, whole_frame):
        return " ".join(problems(bundles.check(str(model), store, {"cpu": GOOD}, whole_frame)))

    assert "finder/fp32.onnx is missing or damaged" in found(broken, None, None)
    assert not found(broken, None, True)
    assert "has no finder" in found(bundle.folder, None, False)
    Recognizer(state, model=object_bundle.folder, whole_frame=True).teach("red", views("red"))
    store = integrity.check(State(state).store)
    assert not found(broken, store, None)
    assert "taught whole frames; leave out --objects" in found(object_bundle.folder, store, False)


def test_the_report_has_the_machine_and_both_models(owcl, object_bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    options = "--objects", "--device", "cpu", "--model", object_bundle.folder
    text = owcl.run("doctor", "--report", *options).stdout
    assert text.startswith("## owcl doctor") and "numpy" in text
    assert "the encoder on cpu: int8, cosine" in text
    assert "the finder on cpu: fp32, cosine 1.0000" in text
    assert "~/state" in text and f"{tmp_path}/" not in text


def test_a_model_that_repeats_its_first_output_is_a_fault(bundle, monkeypatch):
    monkeypatch.setattr(Buffers, "run", lambda *_: np.copy(bundle.reference().embeddings))
    with pytest.raises(Exception, match="its outputs are wrong"):
        probe.AgreementProbe(str(bundle.folder), "cpu", 1).run()
