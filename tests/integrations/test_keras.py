"""The checks are in keras_checks.py, and run in a process for each backend."""

import importlib.util
from pathlib import Path

import pytest

import classtally as ct
from classtally.integrations._keras_backends import backend_named
from tests.integrations.training_support import ROOT, run, run_example

# Not importorskip: importing Keras would fix a backend, and fails if its default one is absent.
if importlib.util.find_spec("keras") is None:
    pytest.skip("keras is not installed", allow_module_level=True)

BACKENDS = ["jax", "torch", *(["tensorflow"] if importlib.util.find_spec("tensorflow") else [])]


def environment(backend, folder):
    if importlib.util.find_spec(backend) is None:
        pytest.skip(f"{backend} is not installed")
    return {"KERAS_BACKEND": backend, "KERAS_HOME": str(folder / "keras"), "JAX_PLATFORMS": "cpu"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_metric_on_backend(backend, tmp_path):
    checks = Path(__file__).with_name("keras_checks.py")
    options = ["-q", "--no-skips", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'checks'}"]
    output = run("-m", "pytest", checks, *options, cwd=ROOT, JAX_NUM_CPU_DEVICES="2", **environment(backend, tmp_path))
    assert " passed" in output


def test_other_backends_are_refused():
    with pytest.raises(ct.ClasstallyError, match=r"openvino backend\. Set KERAS_BACKEND"):
        backend_named("openvino")


def test_example_runs(tmp_path):
    assert "macro F1 after loading" in run_example("keras_metric.py", tmp_path, **environment("jax", tmp_path))
