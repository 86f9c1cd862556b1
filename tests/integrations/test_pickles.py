"""Pickles of the adapters name nothing private, and go on where the original stopped. Keras's is in keras_checks.py."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import classtally as ct
from classtally.integrations._training import SampleKeys
from tests.api.old_objects import SINCE_0_1, SINCE_0_2, describe
from tests.integrations.training_support import ROOT, private_names

pytestmark = pytest.mark.filterwarnings("ignore:.*intervals.* may cover less")  # the recipes have few rows

FRAMEWORKS = ("ignite", "lightning", "sklearn", "torch", "transformers")
RECIPES = {name: make for name, make in (SINCE_0_1 | SINCE_0_2).items() if name.startswith(FRAMEWORKS)}
OLD_PICKLES = sorted(path for path in ROOT.glob("tests/fixtures/v[12]_objects/*.pickle") if path.stem in RECIPES)


def test_a_private_name_is_found():
    assert private_names([SampleKeys(), ct.Accumulator()]) == {"classtally.integrations._training SampleKeys"}


@pytest.mark.parametrize("name", RECIPES)
def test_a_new_pickle_names_nothing_private_and_answers_as_the_original(name, tmp_path, monkeypatch):
    pytest.importorskip(name.partition("_")[0])
    monkeypatch.chdir(tmp_path)  # for whatever a trainer writes
    adapter = RECIPES[name]()
    assert private_names(adapter) == set()
    if hasattr(type(adapter), "state_dict"):
        assert private_names(adapter.state_dict()) == set()
    copied = pickle.loads(pickle.dumps(adapter))
    assert describe(copied) == describe(adapter)


@pytest.mark.parametrize("path", OLD_PICKLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_old_pickle_names_nothing_private_when_it_is_saved_again(path):
    pytest.importorskip(path.stem.partition("_")[0])
    assert private_names(pickle.loads(path.read_bytes())) == set()


def test_sample_keys_go_on_after_a_pickle():
    pytest.importorskip("transformers")
    compute = RECIPES["transformers_slices"]()
    batch = SimpleNamespace(predictions=np.eye(2), label_ids=np.arange(2))
    compute(batch, compute_result=False)
    copied = pickle.loads(pickle.dumps(compute))
    copied(batch)
    assert list(copied.last_result.groups) == [0, 1, 2, 3]


def test_ignites_metric_keeps_its_output_transform():
    pytest.importorskip("ignite")
    from ignite.engine import Engine

    from classtally.integrations.ignite import Metric

    for options, batch in [({}, ([0, 0], [0, 1])), ({"output_transform": tuple}, iter([[0, 0], [0, 1]]))]:
        engine = Engine(lambda engine, batch: batch)
        pickle.loads(pickle.dumps(Metric("accuracy", outputs="labels", **options))).attach(engine, "accuracy")
        assert engine.run([batch]).metrics["accuracy"] == 0.5


def test_a_collector_names_nothing_private_and_keeps_its_series():
    pytest.importorskip("prometheus_client")
    from classtally.integrations.prometheus import Collector

    acc = ct.Accumulator().update(["cat"], ["cat"])
    collector = Collector(acc, ["accuracy", "f1[*]"], max_classes=1)
    list(collector.collect())
    acc.update(["dog", "dog"], ["dog", "dog"])  # now the larger class, but cat has the series
    assert private_names(collector) == set()
    assert list(pickle.loads(pickle.dumps(collector)).collect()) == list(collector.collect())
