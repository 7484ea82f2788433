"""`make gpu`: the doctor, the GPU tests and the benchmark, in one report to paste elsewhere.

Usage: python -m tests.gpu [DEVICE [MODEL [OPTIONS OF owcl bench]]]
"""

import json
import subprocess
import sys
from pathlib import Path

import msgspec

from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from owcl_stream.tools.bench.figure import Figure
from owcl_stream.tools.doctor.bug_report import without_home

REPORT = Path("gpu-report.md")
_MAX_LINES = 120


def run(*words):
    """A module's exit status and output, which is also shown while it runs."""
    lines, pipes = [], {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-m", *words], text=True, **pipes) as child:
        for line in child.stdout:
            print(line, end="", file=sys.stderr)
            lines.append(line)
    return child.returncode, lines


def benchmark_rows(line):
    figures = msgspec.convert(json.loads(line)["figures"], list[Figure])
    return [": ".join(filter(None, figure.as_row().values())) + "\n" for figure in figures]


def section(title, status, lines):
    return f"\n## {title}: exit status {status}\n\n```text\n{''.join(lines[-_MAX_LINES:])}```\n"


def main(device="tensorrt", model=DEFAULT_MODEL, *bench_options):
    """Every step runs even if an earlier one fails, as the report is needed most then."""
    choices = ["--device", device, "--model", str(locate.bundle(model).folder)]
    doctor, lines = run("owcl_stream.cli", "doctor", "--report", *choices)
    text = "".join(lines)
    tests, lines = run("pytest", "-m", "gpu", "-q", "--tb=short")
    text += section("GPU tests", tests, lines)
    bench, lines = run("owcl_stream.cli", "bench", *choices, *bench_options)
    results = [row for line in lines if line.startswith("{") for row in benchmark_rows(line)]
    text += section("Benchmark", bench, results or lines)
    REPORT.write_text(text := without_home(text))
    print(f"{text}\nThis report is in {REPORT.resolve()}")
    return int(any([doctor, tests, bench]))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
