"""Pickles that releases 0.1.0 and 0.2.0 made of their public objects. old_objects.py says how."""

import importlib.util
import json
import pickle
from pathlib import Path

import pytest

from tests.state.old_objects import SINCE_0_1, SINCE_0_2, describe
from tests.support import ROOT, run_python

FIXTURES = Path(__file__).parent.parent / "fixtures"
NAMES = sorted(f"{path.parent.name}/{path.stem}" for path in FIXTURES.glob("v[12]_objects/*.pickle"))
FRAMEWORKS = {"ignite", "lightning", "sklearn", "torch", "transformers"}

# The releases could not pickle these: they hold a local function or a lock.
NEVER_PICKLED = {"groups", "groups_of_a_comparison", "prometheus_collector"}

# These name modules that are gone, or lack attributes that are now read.
EXPECTED_TO_FAIL = {
    "v1_objects/changes",
    "v1_objects/comparison",
    "v1_objects/comparison_of_a_slice",
    "v1_objects/comparison_read",
    "v1_objects/comparison_weights",
    "v1_objects/confusions",
    "v1_objects/difference",
    "v1_objects/error_base",
    "v1_objects/error_file",
    "v1_objects/error_input",
    "v1_objects/error_key",
    "v1_objects/error_label_types",
    "v1_objects/error_missing_extra",
    "v1_objects/error_missing_file",
    "v1_objects/error_value",
    "v1_objects/groups_as_a_dict",
    "v1_objects/ignite_midway",
    "v1_objects/ignite_used",
    "v1_objects/lightning_callback",
    "v1_objects/lightning_callback_of_one_rank",
    "v1_objects/lightning_callback_used",
    "v1_objects/mcnemar",
    "v1_objects/public_names",
    "v1_objects/result",
    "v1_objects/result_binary",
    "v1_objects/result_decayed",
    "v1_objects/result_empty",
    "v1_objects/result_from_confusion",
    "v1_objects/result_from_counts",
    "v1_objects/result_from_counts_without_tn",
    "v1_objects/result_ignore",
    "v1_objects/result_label_sets",
    "v1_objects/result_large_counts",
    "v1_objects/result_multilabel",
    "v1_objects/result_names",
    "v1_objects/result_of_a_log",
    "v1_objects/result_of_a_model",
    "v1_objects/result_of_a_slice",
    "v1_objects/result_scores",
    "v1_objects/result_scores_read",
    "v1_objects/result_slices",
    "v1_objects/result_slices_read",
    "v1_objects/result_two_columns",
    "v1_objects/result_weights",
    "v1_objects/result_window_rows",
    "v1_objects/result_window_seconds",
    "v1_objects/transformers_midway",
    "v1_objects/transformers_used",
    "v1_objects/two_by_two",
}

pytestmark = pytest.mark.filterwarnings("ignore:.*intervals.* may cover less")  # the fixtures have few rows


def cases(names):
    fails = pytest.mark.xfail(strict=True, reason="this pickle can't be used yet")
    return [pytest.param(name, marks=[fails] if name in EXPECTED_TO_FAIL else []) for name in names]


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


@pytest.mark.parametrize("name", cases(name for name in NAMES if framework_of(name) != "keras"))
def test_an_old_pickle_opens_and_answers_as_it_did(name, tmp_path, monkeypatch):
    if framework_of(name) in FRAMEWORKS:
        pytest.importorskip(framework_of(name))
    monkeypatch.chdir(tmp_path)  # for whatever a trainer writes
    value = pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())
    pickled_again = pickle.dumps(value)  # before `describe` puts an adapter to work
    assert_answers(describe(value), recorded(name))
    assert_answers(describe(pickle.loads(pickled_again)), recorded(name))


@pytest.mark.parametrize("name", cases(name for name in NAMES if framework_of(name) == "keras"))
def test_an_old_keras_pickle_opens_and_answers_as_it_did(name, tmp_path):
    """In a process of its own, since importing Keras fixes its backend."""
    if not (importlib.util.find_spec("keras") and importlib.util.find_spec("jax")):
        pytest.skip("keras or jax is not installed")
    code = """
import json, pathlib, pickle, sys
sys.path.append(sys.argv[1])
from tests.state.old_objects import describe
print(json.dumps(describe(pickle.loads(pathlib.Path(sys.argv[2]).read_bytes()))))
"""
    environment = {"KERAS_BACKEND": "jax", "KERAS_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    output = run_python(code, ROOT, FIXTURES / f"{name}.pickle", **environment)
    assert_answers(json.loads(output), recorded(name))


def test_every_recipe_has_its_fixture():
    first = {f"v1_objects/{name}" for name in SINCE_0_1.keys() - NEVER_PICKLED}
    second = {f"v2_objects/{name}" for name in (SINCE_0_1 | SINCE_0_2).keys() - NEVER_PICKLED}
    assert set(NAMES) == first | second
