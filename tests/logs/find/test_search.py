"""What the search finds, and what it leaves out."""

import numpy as np
import pandas as pd
import pytest

import classtally as ct
from tests.logs.find.logs import checked, log, wheres, with_predictions


def incident(frame):
    return (frame.channel == "chat") & frame.lang.isin(["de", "fr"]) & (frame.length >= 200)


@pytest.mark.parametrize(
    ("weak", "where"),
    [
        (lambda frame: frame.lang == "de", ["lang=de"]),
        (lambda frame: frame.lang.isin(["de", "it"]), ["lang=de", "lang=it"]),
        (lambda frame: frame.length.between(100, 199.999), ["length>=100", "length<200"]),
        (lambda frame: (frame.lang == "de") & (frame.channel == "web"), ["channel=web", "lang=de"]),
        (lambda frame: (frame.lang == "de") & (frame.length < 50), ["lang=de", "length<50"]),
        (incident, ["channel=chat", "lang=de", "lang=fr", "length>=200"]),
    ],
)
def test_a_planted_slice_is_the_only_finding(rng, weak, where):
    assert wheres(checked(log(rng, weak=weak, rate=0.8))) == [where]


def test_a_finding_has_its_figures(rng):
    frame = log(rng, weak=lambda frame: frame.lang == "de")
    (finding,) = ct.find_slices(frame)
    rows = frame[frame.lang == "de"]
    recalls = (frame.label == frame.pred).groupby(frame.label).mean()
    confusions = rows[rows.label != rows.pred].value_counts(["label", "pred"])
    assert finding.expected == pytest.approx(rows.label.map(recalls).mean())
    assert list(finding.confusion.values()) == [*confusions.index[0], confusions.iloc[0]]
    assert finding.p_value < 1e-50


def test_nothing_is_found_where_nothing_is_weak(rng):
    found = ct.find_slices(log(rng))
    assert not found
    assert "No slice is weak beyond chance." in str(found)


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_a_slice_of_hard_classes_is_not_weak(rng, metric):
    frame = log(rng)
    true = np.where(frame.lang == "de", 2, rng.integers(0, 3, len(frame)))
    assert not ct.find_slices(with_predictions(rng, frame, true, np.where(true == 2, 0.5, 0.05)), metric=metric)


def test_a_model_without_mistakes_has_no_weak_slice(rng):
    frame = log(rng, 500)
    assert not ct.find_slices(frame.assign(pred=frame.label))


def test_two_causes_in_the_same_columns_stay_apart(rng):
    def weak(frame):
        return (frame.channel + frame.lang).isin(["chatde", "webfr"])

    found = checked(log(rng, 20_000, weak, 0.15))
    assert sorted(wheres(found)) == [["channel=chat", "lang=de"], ["channel=web", "lang=fr"]]


def test_causes_that_merely_meet_are_a_finding_each_and_a_worse_meeting_is_one_too(rng):
    frame = log(rng, 20_000)
    true = rng.integers(0, 3, len(frame))
    is_web, is_romance = frame.channel == "web", frame.lang.isin(["es", "fr", "it"])
    rates = 0.03 * (1 + is_web) * (1 + is_romance)
    causes = [["channel=web"], ["lang=es", "lang=fr", "lang=it"]]
    assert sorted(wheres(ct.find_slices(with_predictions(rng, frame, true, rates)))) == causes
    first, *others = wheres(ct.find_slices(with_predictions(rng, frame, true, rates.mask(is_web & is_romance, 0.7))))
    assert (first, sorted(others)) == ([*causes[0], *causes[1]], causes)


def test_a_column_that_follows_another_is_no_second_finding(rng):
    frame = log(rng, weak=lambda frame: frame.lang == "de")
    frame["country"] = frame.lang.where(rng.random(len(frame)) < 0.8, rng.permutation(frame.lang))
    assert wheres(ct.find_slices(frame)) == [["lang=de"]]


def test_errors_that_rise_with_a_number_are_one_finding(rng):
    frame = log(rng, 20_000)
    rates = 0.02 + 0.4 * frame.length.rank(pct=True)
    frame = with_predictions(rng, frame, rng.integers(0, 3, len(frame)), rates)
    (finding,) = ct.find_slices(frame, ["lang", "length"])
    assert finding.description.endswith("or more")


def test_a_much_worse_part_is_a_finding_of_its_own(rng):
    frame = log(rng, 20_000)
    rates = np.select([(frame.channel == "web") & (frame.lang == "de"), frame.channel == "web"], [0.7, 0.3], 0.02)
    frame = with_predictions(rng, frame, rng.integers(0, 3, len(frame)), rates)
    found = checked(frame)
    assert wheres(found) == [["channel=web"], ["channel=web", "lang=de"]]
    assert found[0].p_value <= found[1].p_value
    assert ct.find_slices(frame, top=1).findings == found.findings[:1]


def test_a_finding_has_at_least_min_rows(rng):
    frame = log(rng, weak=lambda frame: frame.app == "beta", rate=1, app=["beta"] * 20 + ["stable"] * 5980)
    assert not ct.find_slices(frame, "app")
    assert wheres(ct.find_slices(frame, "app", min_rows=20)) == [["app=beta"]]


@pytest.mark.parametrize(
    "metric",
    "error_rate balanced_accuracy mcc kappa macro_f1 micro_f1 weighted_f2 macro_specificity micro_npv recall[refund] "
    "precision[refund] fpr[billing]".split(),
)
def test_any_metric_of_the_counts_leads_the_search(rng, metric):
    (finding,) = checked(log(rng, 3000, lambda frame: frame.lang == "de"), metric=metric)
    assert finding.where == ["lang=de"]
    assert (finding.value > finding.expected) == (metric in ("error_rate", "fpr[billing]"))


def test_a_metric_of_one_class_sees_only_that_classes_mistakes(rng):
    frame = log(rng)
    true = rng.integers(0, 3, len(frame))
    is_weak = (frame.lang == "de") & (true == 0) | (frame.channel == "web") & (true == 2)
    frame = with_predictions(rng, frame, true, np.where(is_weak, 0.6, 0.05))
    (finding,) = checked(frame, metric="recall[billing]", examples=20)
    assert finding.where == ["lang=de"]
    assert {row["true"] for row in [finding.confusion, *finding.examples]} == {"billing"}
    assert wheres(checked(frame, metric="macro_recall", exclude="billing")) == [["channel=web"]]


def test_a_thousand_classes_fit_in_little_memory(rng):
    frame = log(rng, 20_000)
    true = rng.integers(0, 1000, len(frame))
    is_wrong = rng.random(len(frame)) < np.where(frame.lang == "de", 0.3, 0.1)
    frame = frame.assign(label=true, pred=true + is_wrong)
    assert wheres(checked(frame, max_bytes=30_000_000)) == [["lang=de"]]


def test_any_order_and_split_give_the_same_findings(rng, tmp_path, monkeypatch):
    store = rng.zipf(1.3, 20_000).clip(0, 900).astype(str)
    frame = log(rng, 20_000, lambda frame: incident(frame) | (frame.store == "s3"), 0.3, store=np.char.add("s", store))
    whole = ct.find_slices(frame, metric="macro_f1")
    assert len(whole) == 2
    monkeypatch.setattr("classtally._logs.find.outcomes.BLOCK_ROWS", 1500)
    monkeypatch.setattr("classtally._analysis.search.rows.BLOCK_ROWS", 1500)
    in_order = frame.sort_values("length")
    in_order[:7000].to_csv(tmp_path / "c.csv", index=False)
    in_order[7000:12_000].to_parquet(tmp_path / "b.parquet", index=False)
    in_order[12_000:].to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    assert ct.find_slices(tmp_path, metric="macro_f1").to_dict() == whole.to_dict()


def test_a_count_of_two_is_two_rows(rng):
    frame = log(rng, 3000, incident).assign(times=rng.integers(0, 4, 3000))
    repeated = frame.loc[frame.index.repeat(frame.times)].drop(columns="times")
    assert checked(frame, count="times").findings == ct.find_slices(repeated).findings != []


def test_weights_change_the_values_and_are_no_evidence(rng):
    frame = log(rng, weak=lambda frame: frame.lang == "de")
    frame["w"] = np.where(frame.channel == "web", 1000, rng.integers(0, 3, len(frame)))
    assert wheres(checked(frame, weight="w")) == [["lang=de"]]


class TestBaseline:
    @staticmethod
    def always_weak(frame):
        return frame.channel == "web"

    def test_what_was_always_weak_is_no_finding(self, rng):
        before = log(rng, weak=self.always_weak, rate=0.4)
        after = log(rng, weak=lambda frame: self.always_weak(frame) | (frame.lang == "de"), rate=0.4)
        finding, *others = checked(after, baseline=before)
        assert "lang=de" in finding.where
        assert not others
        earlier = ct.score_table(before, where=finding.where).result()
        assert finding.baseline == {"n": earlier.n, "value": pytest.approx(earlier.accuracy())}
        assert finding.expected == pytest.approx(earlier.accuracy(), abs=0.01)
        assert not ct.find_slices(log(rng, weak=self.always_weak, rate=0.4), baseline=before)

    def test_a_slice_that_stayed_as_it_was_has_not_got_worse(self, rng):
        before = log(rng, weak=lambda frame: frame.lang != "de", rate=0.5)
        assert not ct.find_slices(log(rng), baseline=before)

    def test_more_rows_of_a_class_that_was_weak_there_are_no_finding(self, rng):
        def side(share):
            frame = log(rng, 20_000)
            is_german = frame.lang == "de"
            true = np.where(rng.random(len(frame)) < np.where(is_german, share, 0.5), 2, 0)
            return with_predictions(rng, frame, true, np.where(is_german & (true == 2), 0.5, 0.05))

        assert not ct.find_slices(side(0.4), "lang", baseline=side(0.3))

    def test_a_new_value_that_is_weak_is_a_finding(self, rng):
        """It is rolled out in German first, so German got worse too, but only through it."""
        before = log(rng, weak=self.always_weak, rate=0.1, app=rng.choice(["v1", "v2"], 6000))
        after = log(rng, app=rng.choice(["v2", "v3"], 6000))
        after["app"] = after.app.mask(rng.random(6000) < np.where(after.lang == "de", 0.8, 0.1), "v4")
        rates = np.where(self.always_weak(after), 0.1, 0.05) * np.where(after.app == "v4", 8, 1)
        after = with_predictions(rng, after, rng.integers(0, 3, 6000), rates)
        found = checked(after, baseline=before)
        assert wheres(found) == [["app=v4"]]
        assert found[0].baseline == {"n": 0, "value": None}
        assert "the baseline has no such rows" in str(found)

    def test_a_slice_that_broke_at_some_time_is_named_beside_that_time(self, rng):
        def week(start, weak):
            return log(rng, weak=weak, rate=0.4, at=pd.Timestamp(start) + pd.to_timedelta(range(6000), "min"))

        before = week("2026-03-02", self.always_weak)
        after = week("2026-03-09", lambda f: self.always_weak(f) | (f.channel == "chat") & (f["at"] >= "2026-03-11"))
        assert sorted(wheres(checked(after, baseline=before))) == [["at>=2026-03-11"], ["channel=chat"]]

    def test_after_a_baseline_without_mistakes_all_that_is_weak_is_new(self, rng):
        before = log(rng)
        assert wheres(checked(log(rng, weak=self.always_weak), baseline=before.assign(pred=before.label))) == [
            ["channel=web"]
        ]

    def test_a_column_that_it_lacks_is_passed_over(self, rng):
        found = ct.find_slices(log(rng, 500), baseline=log(rng, 500).drop(columns="lang"))
        assert found.passed_over["lang"] == "not in the baseline"


class TestClusters:
    @staticmethod
    def users(rng, factor):
        """A few users, each of one language, have most of the mistakes."""
        user = rng.integers(0, 600, 30_000)
        frame = log(rng, len(user), user=user, lang=rng.choice(list("abcdefghij"), 600)[user])
        rates = rng.gamma(1, 0.08, 600)[user] * np.where(frame.channel == "web", factor, 1)
        return with_predictions(rng, frame, rng.integers(0, 3, len(user)), rates)

    def test_a_few_bad_clusters_make_no_finding(self, rng):
        frame = self.users(rng, 1)
        alone = ct.find_slices(frame, ["lang", "channel"])
        assert alone
        assert "take the rows as independent" in str(alone)
        clustered = ct.find_slices(frame, cluster="user")
        assert not clustered
        assert "for the clusters in user" in str(clustered)

    def test_what_holds_across_clusters_is_found(self, rng):
        assert wheres(checked(self.users(rng, 2), cluster="user")) == [["channel=web"]]

    def test_too_few_clusters_are_warned_of(self, rng):
        with pytest.warns(ct.ClasstallyWarning, match="about 3 clusters, too few.*with by="):
            assert not ct.find_slices(log(rng, weak=lambda frame: frame.lang == "de"), cluster="channel")


def test_tables_beyond_max_bytes_are_refused_with_the_columns_to_drop(rng):
    wide = {name: np.char.add(name, rng.integers(0, 150, 6000).astype(str)) for name in ("shop", "town")}
    frame = log(rng, weak=lambda frame: frame.lang == "de", **wide)
    with pytest.raises(ct.ClasstallyError, match=r"max_bytes is 700,000. Drop 'town', which .* with by="):
        ct.find_slices(frame, max_bytes=700_000)
    assert wheres(ct.find_slices(frame, ["channel", "lang", "length", "shop"], max_bytes=700_000)) == [["lang=de"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "roc_auc"}, "such as accuracy"),
        ({"metric": "macro_roc_auc"}, "such as accuracy"),
        ({"metric": "support[refund]"}, "such as accuracy"),
        ({"metric": "f1"}, "needs either an average"),
        ({"metric": "f1[*]"}, "Name one metric"),
        ({"metric": "accuracy[refund]"}, "takes no label"),
        ({"metric": "recall[refnud]"}, "'refnud', which no row has"),
        ({"top": 0}, "top is 0"),
        ({"examples": 1.5}, "examples is 1.5"),
        ({"show": "lang"}, "Pass examples=5 too"),
        ({"show": "txt", "examples": 1}, "show is 'txt'"),
        ({"by": "region"}, "No column fits 'region'"),
        ({"by": [3]}, "A column is 3"),
        ({"by": "a<b"}, "Rename the column"),
        ({"pred": ["pred", "lang"]}, "one column of predictions"),
        ({"metric": "top2_accuracy"}, "such as accuracy"),
        ({"shard": "a"}, "keeps no state"),
        ({"where": "lang=zz"}, "no row that counts"),
        ({"baseline": {"label": [1]}}, "baseline is of type dict"),
        ({"baseline": pd.DataFrame({"label": [], "pred": []})}, "The baseline has no row"),
    ],
)
def test_what_cannot_work_is_refused(rng, options, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        ct.find_slices(log(rng, 200), **options)
