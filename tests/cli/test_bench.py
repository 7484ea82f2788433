"""The benchmark runs, and its figures are consistent. Its speed targets are not tested."""

import sys
from importlib.util import find_spec

import psutil
import pytest

from owcl_stream.tools.bench.harness import BenchmarkHarness
from tests.things import save_video, views


def figures(owcl, *parts):
    chosen = [word for part in parts for word in ("--part", part)]
    (report,) = owcl("bench", "--rounds", 1, "--frames", 32, *chosen)
    return {figure["key"]: figure for figure in report["figures"]}


def test_the_pipeline_is_compared_with_each_baseline(owcl):
    found = figures(owcl, "speed", "latency")
    for peer in ("session", "onnxruntime", *filter(find_spec, ["transformers"])):
        ratio = found[f"against_{peer}"]
        assert ratio["value"] == found["owcl_fps"]["value"] / found[f"{peer}_fps"]["value"]
        assert ratio["met"] == (ratio["value"] >= ratio["least"])
    assert min(found[f"{stage}_ms"]["value"] for stage in ("model", "head")) > 0
    assert 0 < found["latency_p50_ms"]["value"] <= found["latency_p99_ms"]["value"]


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_the_other_parts_run(owcl):
    found = figures(owcl, "still", "cameras", "learning", "writes")
    for key in ("still_share", "cameras_share", "classes_1000_label_p95_ms"):
        assert found[key]["value"] > 0
    if sys.platform == "linux":
        assert {"in_view_kb_s", "rename_mib", "label_mib", "import_mib"} <= set(found)
        assert found["import_heads"]["value"] == 1


def test_the_benchmark_does_not_join_the_users_fleet_or_broker(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("OWCL_FLEET", "nats://127.0.0.1:1")
    monkeypatch.setenv("OWCL_MQTT", "mqtt://127.0.0.1:1")
    harness = BenchmarkHarness(bundle, "cpu", tmp_path, 0, 0)
    video = save_video(tmp_path / "a.mp4", views("red") * 200)
    with harness.running(harness.state(2, 20), "--source", video, "--fps", 20):
        running = [child.cmdline()[-1] for child in psutil.Process().children(recursive=True)]
    assert "owcl_stream.services.learner" in running
    assert not [module for module in running if "bridges" in module]


def test_a_part_that_does_not_exist_is_refused(owcl):
    assert "use one of speed" in owcl.refuses("bench", "--part", "sped")
