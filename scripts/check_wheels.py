"""`make wheels-check`: on every supported Python, each package of the service is pinned and has a wheel.

Without a wheel, pip would try to compile NumPy or SciPy on the user's machine.
"""

import subprocess
import sys
from itertools import product
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
PLATFORMS = ("x86_64-manylinux_2_28", "aarch64-manylinux_2_28")
CONSTRAINTS = Path("constraints.txt")


def names(text: str, python: str) -> set[str]:
    """The packages that these requirements name on this version of Python."""
    listed = [Requirement(line) for line in text.splitlines() if line and not line.startswith("#")]
    return {
        canonicalize_name(requirement.name)
        for requirement in listed
        if not requirement.marker or requirement.marker.evaluate({"python_version": python})
    }


def fault(python: str, platform: str) -> str | None:
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--quiet", "--no-annotate"]
    command += ["--constraint", str(CONSTRAINTS), "--only-binary", ":all:", "--system-certs"]
    command += ["--python-version", python, "--python-platform", platform]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        return done.stderr
    if unpinned := names(done.stdout, python) - names(CONSTRAINTS.read_text(), python):
        return f"{CONSTRAINTS} does not pin {', '.join(sorted(unpinned))}."
    return None


def main() -> None:
    for python, platform in product(PYTHONS, PLATFORMS):
        if found := fault(python, platform):
            sys.exit(f"Python {python} on {platform}: {found}")
    print(f"Every pin has a wheel for Python {PYTHONS[0]} to {PYTHONS[-1]}.")


if __name__ == "__main__":
    main()
