import doctest
import json
import math
import pickle
import re
import shutil
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest

import classtally as ct
from tests.integrations.engine_support import reserved_port
from tests.integrations.training_support import private_names
from tests.support import HANG_TIMEOUT, ROOT, predictions

client = pytest.importorskip("prometheus_client")

from classtally.integrations.prometheus import Collector, Collectors  # noqa: E402

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="Prometheus is not installed"
)


def from_the_manual(language):
    page = (ROOT / "docs/prometheus.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def series(collector, name, label="class"):
    samples = (sample for family in collector.collect() for sample in family.samples)
    return {sample.labels.get(label): sample.value for sample in samples if sample.name == f"classtally_{name}"}


def promtool(*arguments, stdin=b""):
    done = subprocess.run(["promtool", *map(str, arguments)], input=stdin, capture_output=True, timeout=HANG_TIMEOUT)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_scrape_has_the_counts_of_its_moment():
    acc = ct.Accumulator(ignore="pad")
    collector = Collector(acc)
    assert series(collector, "rows_total") == {None: 0}
    acc.update(["cat", "dog", "dog", "pad"], ["cat", "cat", "dog", "cat"])
    assert series(collector, "true_positives_total") == {"cat": 1, "dog": 1}
    assert series(collector, "false_positives_total") == {"cat": 1, "dog": 0}
    assert series(collector, "false_negatives_total") == {"cat": 0, "dog": 1}
    assert series(collector, "rows_total") == {None: 3}
    assert series(collector, "rows_left_out_total", "reason")["ignored"] == 1
    assert series(collector, "metric", "metric") == acc.result().metrics(["accuracy", "macro_f1"])


def test_gauges_come_from_the_recent_rows_and_counters_from_all():
    acc, window = ct.Accumulator(), ct.Window(ct.Accumulator(), rows=2)
    for each in (acc, window):
        each.update([0, 1, 0, 1], [1, 0, 0, 1])
    collector = Collector(acc, "recall[*]", recent=window)
    assert series(collector, "metric") == {"0": 1, "1": 1}
    assert series(collector, "rows_total") == {None: 4}


@pytest.mark.parametrize("stream", [ct.Window(ct.Accumulator(), rows=2), ct.Decayed(ct.Accumulator(), half_life=9)])
def test_counts_that_fall_are_not_served_as_counters(stream):
    collector = Collector(stream.update([0, 1], [0, 1]), "accuracy")
    assert {family.type for family in collector.collect()} == {"gauge"}
    assert series(collector, "metric") == {None: 1}


def test_class_keeps_its_series_when_larger_ones_come_after_the_limit():
    acc = ct.Accumulator().update(["a", "b", "c"], ["a", "b", "c"], counts=[1, 3, 2])
    collector = Collector(acc, "f1[*]", max_classes=2)
    assert series(collector, "true_positives_total") == {"b": 3, "c": 2}
    acc.update(["a", "d"], ["a", "d"], counts=[50, 50])
    assert series(collector, "true_positives_total") == {"b": 3, "c": 2}
    assert series(collector, "metric").keys() == {"b", "c"}
    assert series(collector, "classes_over_limit") == {None: 2}
    assert series(collector, "rows_total") == {None: 106}


def test_wrong_arguments_are_refused_before_the_first_scrape():
    for arguments, message in [
        ((ct.Accumulator(), "macro_f9000x"), "macro_f9000x"),
        ((ct.Accumulator(), "macro_roc_auc"), "bins"),
        ((ct.Comparison(),), "acc is a Comparison"),
    ]:
        with pytest.raises(ct.ClasstallyError, match=message):
            Collector(*arguments)


def test_gauge_that_cannot_be_computed_does_not_fail_the_scrape():
    acc = ct.Accumulator()
    collector = Collector(acc, "macro_f1.group_min")
    acc.update(["a"], ["a"])
    assert math.isnan(series(collector, "metric")[None])
    assert series(collector, "rows_total") == {None: 1}


def samples(collector, name, *labels):
    """The values of a name's series, by some of their labels."""
    found = (sample for family in collector.collect() for sample in family.samples if sample.name == name)
    return {tuple(sample.labels[label] for label in labels): sample.value for sample in found}


def test_gauges_take_the_options_of_metrics():
    acc = ct.Accumulator().update(["ham", "spam", "spam"], ["spam", "spam", "spam"])
    collector = Collector(acc, ["binary_precision", "macro_recall", "recall[*]"], exclude=["ham"], pos_label="spam")
    assert series(collector, "metric", "metric") == {"binary_precision": 2 / 3, "macro_recall": 1, "recall": 1}
    assert series(collector, "metric").keys() == {None, "spam"}


def test_a_bound_that_needs_clusters_may_be_asked_for_before_any_row():
    acc = ct.Accumulator(loss=True)
    collector = Collector(acc, "log_loss.high")
    acc.update_proba([0, 1] * 50, np.linspace(0.1, 0.9, 100), clusters=range(100))
    assert series(collector, "metric") == {None: acc.result().metric("log_loss.high")}


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 2, 300)], ids=["plain", "weighted"])
def test_each_slices_counters_are_those_of_its_rows_summed_over_the_other_columns(weights):
    true, pred = predictions(300, 4)
    rows = np.arange(300)
    groups = {"day": rows % 7, "region": np.array(["eu", "us", "asia"])[rows % 3], "tier": rows % 2}
    acc = ct.Accumulator()
    collector = Collector(acc, by=["tier", "region"])
    assert samples(collector, "classtally_slice_rows_total") == {}
    acc.update(true, pred, groups=groups, sample_weight=weights, clusters=rows % 50)
    slices = acc.regroup(["tier", "region"]).result().groups
    served = samples(collector, "classtally_slice_rows_total", "tier", "region")
    assert served == {(str(tier), region): part.n for (tier, region), part in slices.items()}
    for name, field in {"true_positives": "tp", "false_positives": "fp", "false_negatives": "fn"}.items():
        served = samples(collector, f"classtally_slice_{name}_total", "tier", "region", "class")
        expected = {
            (str(tier), region, str(label)): count
            for (tier, region), part in slices.items()
            for label, count in zip(part.labels, getattr(part, field), strict=True)
        }
        assert served == pytest.approx(expected)
        assert sum(series(collector, f"{name}_total").values()) == pytest.approx(sum(expected.values()))


def test_slices_get_series_whole_and_the_largest_first_and_keep_them():
    def scrape():
        served = [sample for family in collector.collect() if "_slice_" in family.name for sample in family.samples]
        assert len(served) <= 11
        return set(samples(collector, "classtally_slice_true_positives_total", "group", "class"))

    acc = ct.Accumulator().update(list("aaab"), list("aaab"), groups=list("xyzz"), counts=[5, 9, 1, 1])
    collector = Collector(acc, by="group", max_series=11)
    assert scrape() == {("x", "a"), ("y", "a")}
    assert series(collector, "slices_over_limit") == {None: 1}
    acc.update(list("ba"), list("ba"), groups=list("xw"), counts=[1, 100])
    assert scrape() == {("x", "a"), ("x", "b"), ("y", "a")}
    acc.update(["b"], ["b"], groups=["y"])
    assert scrape() == {("x", "a"), ("x", "b"), ("y", "a")}
    assert series(collector, "slices_over_limit") == {None: 3}
    assert series(collector, "rows_total") == {None: 118}
    assert private_names(collector) == set()
    assert list(pickle.loads(pickle.dumps(collector)).collect()) == list(collector.collect())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "regoin"}, "no group column.*'region'"),
        ({"by": True}, "by is True"),
        ({"max_series": 0}, "max_series is 0"),
        ({"prefix": "my model"}, "prefix is"),
        ({"constant_labels": ["model"]}, "Pass a dict"),
        ({"constant_labels": {"class": "a"}}, "the name 'class'"),
        ({"constant_labels": {"__name__": "a"}}, "the name '__name__'"),
        ({"constant_labels": {"version": 2}}, "Pass printable text"),
    ],
)
def test_wrong_keywords_are_refused(options, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        Collector(ct.Accumulator().update([0], [0], groups={"region": ["eu"]}), **options)


def test_a_stream_has_no_counters_to_slice():
    with pytest.raises(ct.ClasstallyError, match="counts also fall"):
        Collector(ct.Window(ct.Accumulator(), rows=2), by="region")


def shared_registry():
    def collector(rows, **options):
        return Collector(ct.Accumulator().update([0] * rows, [0] * rows, groups=[0] * rows), by="group", **options)

    registry = client.CollectorRegistry(auto_describe=True)  # as the default registry, which refuses a name twice
    registry.register(collector(1, prefix="spam"))
    registry.register(collector(2, prefix="fraud_", constant_labels={"team": "risk"}))
    registry.register(Collectors(*(collector(rows, constant_labels={"model": f"v{rows}"}) for rows in (3, 4))))
    return registry


def test_collectors_share_a_registry_by_prefix_or_by_constant_labels():
    registry = shared_registry()
    assert registry.get_sample_value("spam_rows_total") == 1
    assert registry.get_sample_value("fraud_slice_rows_total", {"team": "risk", "group": "0"}) == 2
    assert samples(registry, "classtally_rows_total", "model") == {("v3",): 3, ("v4",): 4}
    fraud = [sample for family in registry.collect() for sample in family.samples if sample.name.startswith("fraud")]
    assert {sample.labels["team"] for sample in fraud} == {"risk"}
    with pytest.raises(ct.ClasstallyError, match="same series"):
        Collectors(Collector(ct.Accumulator()), Collector(ct.Accumulator()))


@needs_prometheus
def test_promtool_accepts_a_shared_registry_and_awkward_slices():
    keys = ['say "no"', "", "''", None, "\udc80"]
    columns = ["class", "user.plan", "user_plan", "2nd", "地域", "job", "team"]
    acc = ct.Accumulator().update([0] * 5, [0] * 5, groups=dict.fromkeys(columns, keys))
    registry = shared_registry()
    registry.register(Collector(acc, by=columns, prefix="odd", constant_labels={"team": "a"}))
    names = ["slice_class", "user_plan", "slice_user_plan", "slice_2nd", "slice___", "slice_job", "slice_team"]
    assert len(samples(registry, "odd_slice_rows_total", *names)) == len(keys)
    promtool("check", "metrics", stdin=client.generate_latest(registry))


@pytest.mark.parametrize("kind", [Collector, Collectors])
def test_docstring_example_runs(kind):
    example, *_ = doctest.DocTestFinder().find(kind, globs={})
    assert doctest.DocTestRunner().run(example) == (0, len(example.examples))


@needs_prometheus
def test_promtool_accepts_awkward_labels():
    labels = ['say "no"', "a\\b", "two\nlines", "猫", "", "''", "\udc80", "007"]
    registry = client.CollectorRegistry()
    registry.register(collector := Collector(ct.Accumulator().update(labels, labels), ["macro_f1", "f1[*]"]))
    texts = series(collector, "true_positives_total").keys()
    assert len(texts) == len(labels)
    assert {*labels[:4], "007"} < texts
    promtool("check", "metrics", stdin=client.generate_latest(registry))


@needs_prometheus
def test_the_manuals_alert_fires_only_for_a_low_f1(tmp_path):
    configuration, rules = from_the_manual("yaml")
    (tmp_path / "prometheus.yml").write_text(configuration)
    (tmp_path / "rules.yml").write_text(rules)
    promtool("check", "config", tmp_path / "prometheus.yml")
    promtool("check", "rules", tmp_path / "rules.yml")

    def case(mistakes, alerts):
        steps = {"true_positives": 50, "false_positives": mistakes, "false_negatives": mistakes, "rows": 100}
        return {
            "interval": "1m",
            "input_series": [
                {"series": f'classtally_{name}_total{{class="a"}}', "values": f"0+{step}x90"}
                for name, step in steps.items()
            ],
            "alert_rule_test": [{"eval_time": "80m", "alertname": "MacroF1Low", "exp_alerts": alerts}],
        }

    fired = [{"exp_annotations": {"summary": "Macro F1 over the last hour is 0.500"}}]
    cases = {"rule_files": ["rules.yml"], "tests": [case(50, fired), case(1, [])]}
    (tmp_path / "cases.yml").write_text(json.dumps(cases))
    promtool("test", "rules", tmp_path / "cases.yml")


@contextmanager
def running(line, log):
    with log.open("wb") as output:
        process = subprocess.Popen(list(map(str, line)), stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(HANG_TIMEOUT)
        finally:
            process.kill()


def fetch(port, path):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}{path}", timeout=HANG_TIMEOUT
    ) as response:
        return response.read()


@pytest.fixture
def three_ports():
    with ExitStack() as stack:
        yield [stack.enter_context(reserved_port()) for _ in range(3)]


@needs_prometheus
def test_promql_over_two_watchers_equals_the_merged_states(tmp_path, three_ports):
    def query(text):
        answer = json.loads(fetch(server, f"/api/v1/query?{urllib.parse.urlencode({'query': text})}"))
        return [float(each["value"][1]) for each in answer["data"]["result"]]

    def macro_f1_at(rows):
        """One query for both, since a scrape that times out hides its replica until the next."""
        (macro_f1,) = from_the_manual("promql")
        deadline = time.monotonic() + HANG_TIMEOUT
        while time.monotonic() < deadline and all(process.poll() is None for process in processes):
            with suppress(OSError):  # it isn't listening yet
                if answer := query(f"({macro_f1}) and sum(classtally_rows_total) == {rows}"):
                    return answer
            time.sleep(0.2)
        pytest.fail("\n".join(path.read_text()[-2000:] for path in tmp_path.glob("*.out")))

    def append(replica, rows, seed):
        """The replicas share only some of their classes."""
        true, pred = predictions(rows, 4 + 3 * replica, seed=seed)
        with (tmp_path / f"{replica}.csv").open("a") as log:
            log.writelines(f"c{t + 2 * replica},c{p + 2 * replica}\n" for t, p in zip(true, pred, strict=True))

    server, *ports = three_ports
    processes = []
    targets = [f"127.0.0.1:{port}" for port in ports]
    job = {"job_name": "classtally", "scrape_interval": "500ms", "static_configs": [{"targets": targets}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with ExitStack() as stack:
        for replica, target in enumerate(targets):
            (log := tmp_path / f"{replica}.csv").write_text("y_true,y_pred\n")
            append(replica, 300, seed=replica)
            line = [sys.executable, "-m", "classtally", "watch", log, "--listen", target, "--refresh", "1s"]
            line += ["--update", log.with_suffix(".tally")]
            processes.append(stack.enter_context(running(line, log.with_suffix(".out"))))
        line = ["prometheus", f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
        line += [f"--web.listen-address=127.0.0.1:{server}"]
        processes.append(stack.enter_context(running(line, tmp_path / "prometheus.out")))
        macro_f1_at(600)
        append(1, 900, seed=2)
        served = macro_f1_at(1500)
        promtool("check", "metrics", stdin=fetch(ports[0], "/metrics"))
    merged = sum(ct.load(tmp_path / f"{replica}.tally") for replica in range(2)).result()
    assert merged.n == 1500
    assert served == [pytest.approx(merged.f1("macro"), rel=1e-12)]
