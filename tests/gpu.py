"""`make gpu`: the doctor, the GPU tests and the benchmark, in one report to paste elsewhere.

Usage: python -m tests.gpu [DEVICE [MODEL]]
"""

import subprocess
import sys
from pathlib import Path

from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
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


def main(device="tensorrt", model=DEFAULT_MODEL):
    """Every step runs even if an earlier one fails, as the report is needed most then."""
    choices = ["--device", device, "--model", str(locate.bundle(model).folder)]
    status, lines = run("owcl_stream.cli", "doctor", "--report", *choices)
    statuses, text = [status], "".join(lines)
    steps = {
        "GPU tests": ["pytest", "-m", "gpu", "-q", "--tb=short"],
        "Benchmark": ["owcl_stream.cli", "bench", *choices],
    }
    for title, words in steps.items():
        status, lines = run(*words)
        statuses.append(status)
        text += (
            f"\n## {title}: exit status {status}\n\n```text\n{''.join(lines[-_MAX_LINES:])}```\n"
        )
    REPORT.write_text(text := without_home(text))
    print(f"{text}\nThis report is in {REPORT.resolve()}")
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
