"""Pickles that releases 0.1.0 and 0.2.0 made of their public objects. old_objects.py says how."""

import importlib.util
import io
import json
import pickle
from pathlib import Path

import pytest

import classtally as ct
from tests.api.old_objects import SINCE_0_1, SINCE_0_2, describe
from tests.support import ROOT, run_python

FIXTURES = Path(__file__).parent.parent / "fixtures"
NAMES = sorted(f"{path.parent.name}/{path.stem}" for path in FIXTURES.glob("v[12]_objects/*.pickle"))
FRAMEWORKS = {"ignite", "lightning", "sklearn", "torch", "transformers"}
ADAPTERS = {*FRAMEWORKS, "keras", "prometheus"}

# The releases could not pickle these: they hold a local function or a lock.
NEVER_PICKLED = {"groups", "groups_of_a_comparison", "prometheus_collector"}

pytestmark = pytest.mark.filterwarnings("ignore:.*intervals.* may cover less")  # the fixtures have few rows


def framework_of(name):
    return Path(name).name.partition("_")[0]


def assert_answers(found, expected, path="answer"):
    """A later release may add keys to a mapping, but every value that was there must stay."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{path} lacks {key!r}"
            assert_answers(found[key], value, f"{path}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for index, value in enumerate(expected):
            assert_answers(found[index], value, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-6), path
    else:
        assert found == expected, path


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


@pytest.mark.parametrize("name", [name for name in NAMES if framework_of(name) != "keras"])
def test_an_old_pickle_opens_and_answers_as_it_did(name, tmp_path, monkeypatch):
    if framework_of(name) in FRAMEWORKS:
        pytest.importorskip(framework_of(name))
    monkeypatch.chdir(tmp_path)  # for whatever a trainer writes
    value = pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())
    pickled_again = pickle.dumps(value)  # before `describe` puts an adapter to work
    assert_answers(describe(value), recorded(name))
    assert_answers(describe(pickle.loads(pickled_again)), recorded(name))


@pytest.mark.parametrize("name", [name for name in NAMES if framework_of(name) == "keras"])
def test_an_old_keras_pickle_opens_and_answers_as_it_did(name, tmp_path):
    """In a process of its own, since importing Keras fixes its backend."""
    if not (importlib.util.find_spec("keras") and importlib.util.find_spec("jax")):
        pytest.skip("keras or jax is not installed")
    code = """
import json, pathlib, pickle, sys
sys.path.append(sys.argv[1])
from tests.api.old_objects import describe
print(json.dumps(describe(pickle.loads(pathlib.Path(sys.argv[2]).read_bytes()))))
"""
    environment = {"KERAS_BACKEND": "jax", "KERAS_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    output = run_python(code, ROOT, FIXTURES / f"{name}.pickle", **environment)
    assert_answers(json.loads(output), recorded(name))


def test_every_recipe_has_its_fixture():
    first = {f"v1_objects/{name}" for name in SINCE_0_1.keys() - NEVER_PICKLED}
    second = {f"v2_objects/{name}" for name in (SINCE_0_1 | SINCE_0_2).keys() - NEVER_PICKLED}
    assert set(NAMES) == first | second


def names_in(data):
    """The module and the name of everything that a pickle refers to."""
    found = []

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            found.append((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(data)).load()
    return found


@pytest.mark.parametrize("name", [name for name in SINCE_0_1 | SINCE_0_2 if framework_of(name) not in ADAPTERS])
def test_a_new_pickle_names_no_private_module(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value = (SINCE_0_1 | SINCE_0_2)[name]()
    data = pickle.dumps(value)
    assert not [module for module, _ in names_in(data) if module.startswith("classtally.")]
    assert_answers(describe(pickle.loads(data)), describe(value))


def test_the_slices_of_a_result_share_one_state_in_a_pickle():
    result = ct.score(range(300), range(300), groups=range(300))
    assert len(pickle.dumps(dict(result.groups))) < 1.1 * len(pickle.dumps(result))
