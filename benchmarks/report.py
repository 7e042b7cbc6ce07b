"""The results as Markdown, and the machine that they were taken on."""

import os
import platform
import subprocess
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benchmarks.load import Run
from benchmarks.shapes import SHAPES

COVERSET = "coverset"
HEADER = """\
| shape | connections | server | requests/s | lowest–highest | × fastest peer | p50 ms | p99 ms | catch-up s |
|---|--:|---|--:|--:|--:|--:|--:|--:|"""


def rows(shape_name: str, runs: dict[str, list[Run]]) -> str:
    """One line a server. Each figure but the range is the median of its runs."""
    rates = {server: sorted(run.rate for run in own) for server, own in runs.items()}
    fastest_peer = max(median(own) for server, own in rates.items() if server != COVERSET)
    lines = []
    for server, own in runs.items():
        rate = median(rates[server])
        cells = [
            shape_name,
            str(SHAPES[shape_name].connections),
            server,
            rate_text(rate),
            f"{rate_text(rates[server][0])}–{rate_text(rates[server][-1])}",
            f"{rate / fastest_peer:.2f}" if fastest_peer else "",
            f"{median(run.p50_ms for run in own):,.2f}",
            f"{median(run.p99_ms for run in own):,.2f}",
            f"{median(run.catch_up_seconds for run in own):.2f}" if server == COVERSET else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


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
