import doctest
import json
import math
import re
import shutil
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

import pytest

import classtally as ct
from tests.integrations.engine_support import reserved_port
from tests.support import HANG_TIMEOUT, ROOT, predictions

client = pytest.importorskip("prometheus_client")

from classtally.integrations.prometheus import Collector  # noqa: E402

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


def test_docstring_example_runs():
    example, *_ = doctest.DocTestFinder().find(Collector, globs={})
    assert doctest.DocTestRunner().run(example) == (0, 6)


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
