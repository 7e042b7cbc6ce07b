"""The wheel holds all that the service needs: code, migrations, the console and the demo's data."""

import subprocess
import sys

from tests.support import server as launcher
from tests.support.console import signed_in
from tests.support.system import ROOT


def pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", *arguments, "--quiet", "--no-deps", "--no-index"], check=True
    )


def test_the_wheel_serves_and_demos_outside_the_checkout(tmp_path, monkeypatch, serve):
    site = tmp_path / "site"
    pip("wheel", ROOT, "--no-build-isolation", "--wheel-dir", tmp_path)
    pip("install", *tmp_path.glob("coverset-*.whl"), "--target", site)
    monkeypatch.setattr(launcher, "COMMAND", (site / "bin" / "coverset",))

    # An editable install of the checkout is importable too, and must not be the one under test.
    imported_from = subprocess.check_output(
        [sys.executable, "-c", "import app; print(app.__file__)"],
        cwd=tmp_path,
        env=launcher.environment(site),
        text=True,
    )
    assert imported_from.startswith(str(site))

    server = serve(checkout=site)
    demo = launcher.run_command(
        "demo", "--url", server.url, cwd=tmp_path, checkout=site, admin_key=server.admin_key
    )

    assert demo.returncode == 0, demo.stderr
    assert "Coverage" in demo.stdout
    assert server.api.get("/v1/predictions", predictor="digits")["items"]
    assert "swagger" in server.anonymous.get("/docs").text

    console = signed_in(server)
    assert console.see("/").find("a", string="digits")
    assert console.see("/console/predictors/digits").select("svg rect")
    for folder in ("static", "templates"):
        shipped, written = (sorted((root / "app/console" / folder).iterdir()) for root in (site, ROOT))
        assert [file.name for file in shipped] == [file.name for file in written]
    for file in (ROOT / "app/console/static").iterdir():
        assert server.anonymous.get(f"/static/{file.name}").content == file.read_bytes()
