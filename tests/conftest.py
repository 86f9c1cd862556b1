import gc
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_skipped = []


@pytest.fixture(scope="session")
def reference_data():
    """The folder of published predictions, which is not part of the repository."""
    folder = os.environ.get("CLASSTALLY_REFERENCE_DATA")
    if not folder:
        pytest.skip("CLASSTALLY_REFERENCE_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def rng():
    """A generator for one test. What a shared one draws would depend on which tests ran before."""
    return np.random.default_rng(0)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test or module is skipped")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk the thousands of tests and all that they import


def pytest_collectreport(report):
    if report.skipped:
        _skipped.append(report.nodeid)


pytest_runtest_logreport = pytest_collectreport


def pytest_sessionfinish(session):
    if session.config.getoption("--no-skips") and _skipped:
        print(f"\n--no-skips was given, but these were skipped: {', '.join(_skipped)}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
