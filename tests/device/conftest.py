from functools import partial

import pytest

collect_ignore = ["launches.py"]  # importing it to look for doctests would need torch


@pytest.fixture(scope="module")
def move(request):
    from tests.device.remote import moved

    return partial(moved, device=request.param)


def pytest_generate_tests(metafunc):
    if "move" in metafunc.fixturenames:
        devices = ["cpu", *["cuda"] * pytest.importorskip("torch").cuda.is_available()]
        metafunc.parametrize("move", devices, indirect=True, scope="module")
