"""The checks of `deploy/` that need no running systemd, Docker engine or Jetson."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from owcl_stream.cli.config import tomllib
from tests.command import Owcl, eventually
from tests.programs import free_port, program

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
UNIT, DOCKERFILE = ((DEPLOY / name).read_text() for name in ("owcl.service", "Dockerfile"))
SAMPLE = tomllib.loads((DEPLOY / "owcl.toml").read_text())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def run(*command, **variables):
    environment = os.environ | variables
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def instruction(start):
    return json.loads(re.search(rf"^{start}.*?(\[.*\])$", DOCKERFILE, re.MULTILINE)[1])


def test_systemd_accepts_the_unit(tmp_path):
    analyze = program("systemd-analyze")
    unit = tmp_path / "owcl.service"
    unit.write_text(UNIT.replace("/opt/owcl/venv/bin/owcl", sys.executable))  # it must exist
    done = run(analyze, "verify", unit)
    assert done.returncode == 0, done.stderr
    assert "owcl.service" not in done.stderr  # an unknown key gives only a warning
    assert run(analyze, "security", "--offline=true", "--threshold=30", unit).returncode == 0


def test_shellcheck_accepts_the_scripts():
    files = (path for folder in (DEPLOY, ROOT / "tests") for path in folder.iterdir())
    scripts = [f for f in files if f.is_file() and f.read_bytes().startswith(b"#!/bin/sh")]
    assert DEPLOY / "install" in scripts
    assert all(os.access(script, os.X_OK) for script in scripts)
    done = run(program("shellcheck"), *scripts)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("board", ["x86", "jetson"])
def test_compose_mounts_what_the_sample_names(board, tmp_path):
    names = ["compose.yaml", *["compose.jetson.yaml"] * (board == "jetson")]
    command = [program("docker-compose"), *(f"--file={DEPLOY / name}" for name in names), "config"]
    given = {"OWCL_BUNDLE": str(tmp_path), "JETSON_INDEX": "index", "RENDER_GID": "104"}
    done = run(*command, "--format=json", **given)
    assert done.returncode == 0, done.stderr
    service = json.loads(done.stdout)["services"]["owcl"]
    targets = {volume["target"] for volume in service["volumes"]}
    assert {SAMPLE["state"], SAMPLE["model"], re.search(r"OWCL_CONFIG=(\S+)", UNIT)[1]} <= targets
    assert f" AS {service['build'].get('args', {}).get('BOARD', 'x86')}\n" in DOCKERFILE
    assert "name the folder of a bundle" in run(*command, **given | {"OWCL_BUNDLE": ""}).stderr


def test_the_sample_runs_and_the_health_check_follows_it(bundle, state, camera):
    unit_command, image_command = (
        shlex.split(re.search(r"ExecStart=\S+(.*)", UNIT)[1]),
        instruction("CMD"),
    )
    assert image_command[: len(unit_command)] == unit_command
    port, usual, (_, *check) = free_port(), SAMPLE["run"]["metrics"], instruction("HEALTHCHECK")
    assert f":{usual}/health" in check[-1]

    def is_healthy():
        words = (word.replace(str(usual), str(port)) for word in check)
        return run(sys.executable, *words).returncode == 0

    here = {"state": state, "model": bundle.folder, "source": camera.address, "metrics": port}
    options = [f"--{name}={value}" for name, value in here.items()]
    assert not is_healthy()
    with Owcl(DEPLOY / "owcl.toml").serving(
        *image_command, *options, "--host=127.0.0.1", "--port=0"
    ):
        eventually(is_healthy)


@pytest.mark.parametrize(
    ("machine", "release", "expected"),
    [
        ("x86_64", "6.8.0-52-generic", {"onnxruntime-gpu", "opencv-python-headless"}),
        ("aarch64", "6.6.51+rpt-rpi-2712", {"onnxruntime", "opencv-python-headless"}),
        ("aarch64", "5.15.148-tegra", set()),
    ],
)
def test_pip_installs_one_runtime_and_none_on_a_jetson(machine, release, expected):
    where = {"platform_machine": machine, "platform_release": release, "sys_platform": "linux"}
    extras = (PROJECT["optional-dependencies"][extra] for extra in ("fleet", "mqtt", "ros"))
    wanted = map(Requirement, sum(extras, PROJECT["dependencies"]))
    names = {r.name for r in wanted if not r.marker or r.marker.evaluate(where)}
    assert {name for name in names if re.match("onnxruntime|opencv|torch", name)} == expected


def requirements(extra, **where):
    """What pip would install for an extra on Linux, with the extras that it includes."""
    where = {"platform_machine": "x86_64", "sys_platform": "linux"} | where
    for wanted in map(Requirement, PROJECT["optional-dependencies"][extra]):
        if wanted.name == PROJECT["name"]:  # hatchling inlines these, and drops their markers
            yield from (r for name in wanted.extras for r in requirements(name, **where))
        elif not wanted.marker or wanted.marker.evaluate(where):
            yield wanted


@pytest.mark.parametrize(
    ("extra", "python", "runtime", "others"),
    [
        ("gpu", "3.10", "1.23.2", {"nvidia-cudnn-cu12"}),
        ("gpu", "3.12", "1.32.0", set()),
        ("gpu-cuda12", "3.12", "1.26.0", {"nvidia-cudnn-cu12"}),
        ("tensorrt", "3.10", "1.23.2", {"nvidia-cudnn-cu12", "tensorrt-cu12-libs"}),
        ("tensorrt", "3.12", "1.32.0", {"tensorrt-cu13-libs"}),
    ],
)
def test_a_gpu_extra_brings_the_libraries_of_one_cuda(extra, python, runtime, others):
    wanted = list(requirements(extra, python_version=python))
    runtimes = [r for r in wanted if r.name == "onnxruntime-gpu"]
    assert any(r.extras == {"cuda", "cudnn"} for r in runtimes)
    assert all(runtime in r.specifier for r in runtimes)
    assert {r.name for r in wanted} == {"onnxruntime-gpu", *others}
    assert not list(requirements(extra, python_version=python, platform_machine="aarch64"))


def test_the_tests_install_no_gpu_extra():
    names = {r.name for r in requirements("dev")} | {r.name for r in requirements("calibration")}
    assert not [name for name in names if re.match("onnxruntime|nvidia|tensorrt", name)]


@pytest.mark.parametrize(
    ("kernel", "card", "variables", "expected"),
    [
        ("generic", "580.65.06, 8.6", {}, "[mqtt,fleet,tensorrt]\n"),
        ("generic", "590.44.01, 12.0", {"EXTRAS": ""}, "[tensorrt]\n"),
        ("generic", "550.120, 8.6", {}, "[mqtt,fleet,gpu-cuda12]\n"),
        ("generic", "550.120, 8.6", {"VERSION": "3.10.12"}, "[mqtt,fleet,tensorrt]\n"),
        ("generic", "550.120, 7.0", {"VERSION": "3.10.12"}, "[mqtt,fleet,gpu-cuda12]\n"),
        ("generic", "580.65.06, 6.1", {}, "[mqtt,fleet,gpu-cuda12]\n"),
        ("generic", "580.65.06, 8.6", {"GPU_EXTRA": ""}, "[mqtt,fleet]\n"),
        ("generic", "NVIDIA-SMI has failed", {}, "[mqtt,fleet]\n"),
        ("tegra", "540.4.0, 8.7", {}, "https://pypi.jetson-ai-lab.io/jp6/cu126 onnxruntime-gpu"),
    ],
)
def test_the_installer_chooses_what_suits_the_machine(kernel, card, variables, expected, tmp_path):
    stand_ins = {"uname": f"echo 6.8-{kernel}", "nvidia-smi": f"echo {card}"}
    stand_ins["python3"] = "echo Python ${VERSION:-3.12.3}"
    (programs := tmp_path / "bin").mkdir()
    for name, line in (stand_ins | {"python": 'echo "$@"'}).items():
        (programs / name).write_text(f"#!/bin/sh\n{line}\n")
        (programs / name).chmod(0o755)
    path = f"{programs}:{os.environ['PATH']}"
    done = run(DEPLOY / "install-environment", tmp_path, PATH=path, **variables)
    assert done.returncode == 0, done.stderr
    assert expected in done.stdout
