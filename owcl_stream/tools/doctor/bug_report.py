"""`owcl doctor --report`: the machine and the findings, as Markdown for a bug report."""

import platform
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

from owcl_stream.runtime import jetson
from owcl_stream.tools.doctor.finding import Finding, exit_status, printable

_PACKAGES = re.compile(r"owcl|onnxruntime|nvidia|tensorrt|numpy$|opencv|torch$", re.IGNORECASE)
_DRIVER_QUERY = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv"]


def report(findings: Iterable[Finding]) -> int:
    """Print the report, and return the exit status."""
    findings = printable(findings)
    lines = ["## owcl doctor", "", *(f"- {fact}" for fact in _machine()), "", "```text"]
    for finding in findings:
        lines.append(f"{finding.part:10}{finding.status:8}{finding.what}")
        if finding.hint:
            lines.append(f"{'':18}to fix it: {finding.hint}")
    print(without_home("\n".join([*lines, "```"])))
    return exit_status(findings)


def without_home(text: str) -> str:
    """The text with `~` for the home folder, whose name is usually the user's."""
    return text.replace(f"{Path.home()}/", "~/") if Path.home().name else text


def _machine() -> list[str]:
    memory_gib = psutil.virtual_memory().total / 2**30
    facts = [f"{platform.platform()}, {psutil.cpu_count()} cores, {memory_gib:.0f} GiB"]
    if release := jetson.release():
        facts.append(f"Jetson Linux {release[0]}.{release[1]}")
    with suppress(OSError, subprocess.SubprocessError):
        facts += subprocess.check_output(_DRIVER_QUERY, text=True, timeout=20).splitlines()[1:]
    packages = {f"{d.name} {d.version}" for d in metadata.distributions() if _is_relevant(d)}
    return [*facts, ", ".join(sorted(packages))]


def _is_relevant(distribution: metadata.Distribution) -> bool:
    return bool(_PACKAGES.match(distribution.name or ""))
