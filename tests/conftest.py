import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from wmprobe.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=4)
settings.load_profile("seeded")

WHOLE_JOBS = {Path(__file__).parent / name for name in ("reporting", "studies")}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as quick the first case of each test that is small and needs nothing from outside."""
    seen = set()
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        large = marks & {"slow", "pretrained"} or WHOLE_JOBS & {*item.path.parents}
        if not large and "data" not in item.fixturenames and item.function not in seen:
            seen.add(item.function)
            item.add_marker(pytest.mark.quick)


@pytest.fixture(scope="session")
def data():
    """The folder of public data."""
    if not os.environ.get("WMPROBE_DATA"):
        pytest.skip("WMPROBE_DATA is unset")
    return Path(os.environ["WMPROBE_DATA"])


@pytest.fixture
def only_analyses(monkeypatch):
    """Call it with the names of the analyses that jobs and reports are to run."""
    from wmprobe.reporting import catalogue

    def keep(*names):
        kept = {name: catalogue.analyses()[name] for name in names}
        monkeypatch.setattr(catalogue, "analyses", lambda: kept)

    return keep


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def records(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
