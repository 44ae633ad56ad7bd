"""A command loads only the libraries that it uses."""

import subprocess
import sys


def test_the_help_needs_no_library_for_data():
    script = "import sys, monitor.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "typer" in loaded
    assert {"pandas", "sqlalchemy", "scipy", "duckdb"}.isdisjoint(loaded)
