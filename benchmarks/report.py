"""The results as Markdown, and the machine that they were taken on."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import median

HEADER = """\
| shape | connections | Coverset, requests/s | fastest peer | its requests/s | ratio | lowest–highest |
|---|--:|--:|---|--:|--:|--:|"""


def row(name: str, connections: int, own: list[float], peer: str, theirs: list[float]) -> str:
    """Medians over the rounds. A ratio is taken within its round, so that a slow spell cancels."""
    ratios = [ours / other for ours, other in zip(own, theirs, strict=True)]
    cells = [name, str(connections), rate_text(median(own)), peer, rate_text(median(theirs))]
    return line([*cells, f"{median(ratios):.2f}", f"{min(ratios):.2f}–{max(ratios):.2f}"])


def line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def memory_mib(pid: int, field: str) -> float:
    """A field of Linux's process status, such as VmRSS; 0 once the process has ended."""
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def scratch_disk() -> Path:
    """Where the databases go. Stops if this machine cannot give honest figures."""
    scratch = Path(tempfile.gettempdir())
    if not shutil.which("wrk"):
        raise SystemExit("wrk was not found. Install it: `apt install wrk` or `brew install wrk`.")
    if file_system(scratch) in ("tmpfs", "ramfs"):
        raise SystemExit(f"{scratch} is in memory, where a commit costs nothing. Set TMPDIR to a real disk.")
    return scratch


def conditions(scratch: Path, seconds: int, rounds: int) -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("fastapi", "numpy", "crepes", "mapie"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (
        f"Median of {rounds} × {seconds} s, in turns; Coverset's rate includes its catch-up time.\n"
        f"{_processor()}, {os.cpu_count()} cores shared with wrk, "
        f"{memory / 2**30:.0f} GiB, {file_system(scratch)}, {platform.system()}.\n"
        f"Python {platform.python_version()}, {libraries}."
    )


def file_system(folder: Path) -> str:
    # Only GNU df has this option; elsewhere the type stays unknown.
    result = subprocess.run(["df", "--output=fstype", folder], capture_output=True, text=True, check=False)
    return result.stdout.split()[-1] if result.returncode == 0 else "unknown file system"


def rate_text(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.1f}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
