import csv
import html
import io
import json
import math
import pickle
import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import classtally as ct
from classtally._metrics.cases import STATISTICS
from classtally._metrics.kinds import Area, PerClass
from classtally._metrics.registry import METRICS
from classtally._reports.standings import FORMATS

pytestmark = pytest.mark.filterwarnings("error::classtally.ClasstallyWarning")

TRUTH = np.arange(300) % 3
AWKWARD = ["a_b & 50% #1", r"$x^2$ ~ \input{z}", "[a]", "*b", '<b>|"q"', "=1+1", "two\nlines", "a--b ?`"]


def guesses(seed, right=0.8):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(len(TRUTH)) < right, TRUTH, rng.integers(0, 3, len(TRUTH)))


def seeds(right, count=3):
    return [ct.score(TRUTH, guesses(seed, right)) for seed in range(count)]


def with_accuracy(right, rows=100):
    return ct.score([1, 1], [1, 0], counts=[right, rows - right])


def folds(right):
    pred = guesses(0, right)
    return [ct.score(TRUTH[part], pred[part]) for part in np.split(np.arange(300), [70, 170])]


def cells(board, metric):
    return {model["name"]: model["metrics"][metric] for model in board.to_dict()["models"]}


def best(board, metric):
    return [name for name, cell in cells(board, metric).items() if cell["best"]]


def test_mean_and_deviation_match_scikit_learn_and_numpy():
    board = ct.leaderboard({"weak": seeds(0.6), "strong": seeds(0.9)})
    for name, right in (("weak", 0.6), ("strong", 0.9)):
        values = [metrics.f1_score(TRUTH, guesses(seed, right), average="macro") for seed in range(3)]
        cell = cells(board, "macro_f1")[name]
        assert cell["values"] == pytest.approx(values, abs=1e-12)
        assert (cell["mean"], cell["std"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)), abs=1e-12)
    assert best(board, "macro_f1") == ["strong"]


def test_every_kind_of_run_gives_the_same_figures(tmp_path):
    accumulators = [ct.Accumulator().update(TRUTH, guesses(seed)) for seed in range(3)]
    for seed, accumulator in enumerate(accumulators):
        accumulator.save(tmp_path / f"{seed}.tally")
    sliced = ct.Accumulator()
    for seed in range(3):
        sliced.update(TRUTH, guesses(seed), groups=np.full(300, seed))
    reused = ct.Accumulator()
    expected = ct.leaderboard({"m": seeds(0.8)}).to_dict()
    for runs in (
        accumulators,
        sorted(tmp_path.glob("*.tally")),
        (str(tmp_path / f"{seed}.tally") for seed in range(3)),
        sliced.result().groups,
        [ct.Window(ct.Accumulator(), rows=1000).update(TRUTH, guesses(seed)) for seed in range(3)],
        (reused.reset().update(TRUTH, guesses(seed)) for seed in range(3)),
    ):
        assert ct.leaderboard({"m": runs}).to_dict() == expected
    assert ct.leaderboard({"m": str(tmp_path / "0.tally")}).to_dict() == ct.leaderboard({"m": seeds(0.8, 1)}).to_dict()


def test_later_updates_and_edits_leave_it_unchanged():
    accumulator = ct.Accumulator().update([0, 1], [0, 1])
    board = ct.leaderboard({"m": accumulator})
    before = board.report("json")
    accumulator.update([0], [1])
    board.to_dict()["models"][0]["n"].append(7)
    assert board.report("json") == before


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("macro_f1", {"labels": [0, 2]}),
        ("micro_f1", {"exclude": [0]}),
        ("macro_recall", {"labels": [0, 7], "zero_division": 1}),
        ("dice[1].group_mean", {"min_support": 2}),
        ("recall[*].low", {"exclude": [1]}),
    ],
)
def test_options_are_those_of_metrics(name, options):
    r = ct.score(TRUTH, guesses(0), groups=np.arange(300) // 4)
    (model,) = ct.leaderboard({"m": r}, name, **options).to_dict()["models"]
    means = {metric: cell["mean"] for metric, cell in model["metrics"].items()}
    assert means == r.metrics(name, **options) != r.metrics(name)


def test_the_positive_class_can_be_chosen():
    board = ct.leaderboard({"m": ct.score(["a", "a", "b"], ["a", "b", "b"])}, "binary_recall", pos_label="a")
    assert cells(board, "binary_recall")["m"]["mean"] == 0.5


@pytest.fixture(scope="module")
def good_and_uneven():
    """The second is as good as the first in one slice, and guesses in the other."""
    rng = np.random.default_rng(0)
    half = np.arange(300) // 150
    noise = rng.normal(size=(300, 3))
    return {
        name: ct.Accumulator(confusion=True, bins=True)
        .update_logits(TRUTH, noise * scale + skill * np.eye(3)[TRUTH], groups=half)
        .result()
        for name, scale, skill in (("uneven", 1 + 3 * half[:, None], 6 - 6 * half[:, None]), ("good", 1, 6))
    }


@pytest.mark.parametrize("base", [name for name in METRICS if name not in ("support", "selection_rate")])
def test_the_better_model_is_best_by_every_metric(good_and_uneven, base):
    name = f"macro_{base}" if isinstance(METRICS[base], PerClass | Area) else base
    assert best(ct.leaderboard(good_and_uneven, name), name) == ["good"]


@pytest.mark.parametrize("base", ["accuracy", "error_rate"])
@pytest.mark.parametrize("statistic", ["low", "high", *STATISTICS])
def test_the_better_and_more_even_model_is_best_by_every_statistic(base, statistic):
    def model(wrong):
        return ct.score([1] * 4, [1, 0, 1, 0], counts=[100 - wrong[0], wrong[0], 100 - wrong[1], wrong[1]], groups=keys)

    keys = ["eu", "eu", "us", "us"]
    name = f"{base}.{statistic}"
    assert best(ct.leaderboard({"uneven": model([20, 60]), "good": model([10, 11])}, name), name) == ["good"]


def test_what_has_no_direction_has_no_best(good_and_uneven):
    names = ["support[0]", "support[0].group_gap", "selection_rate[0]", "selection_rate[0].group_max"]
    board = ct.leaderboard(good_and_uneven, [*names, "selection_rate[0].group_gap"])
    assert [best(board, name) for name in names] == [[]] * 4
    assert best(board, "selection_rate[0].group_gap") == ["good"]
    assert str(board).splitlines()[1].split()[:3] == ["uneven", "100", "0"]


def test_means_that_print_alike_are_all_best():
    models = {name: with_accuracy(right, 10_000) for name, right in (("a", 9001), ("b", 9004), ("c", 8940))}
    assert best(ct.leaderboard(models, "accuracy"), "accuracy") == ["b"]
    assert best(ct.leaderboard(models, "accuracy", digits=2), "accuracy") == ["a", "b"]
    assert best(ct.leaderboard(models, "accuracy", digits=1, percent=True), "accuracy") == ["a", "b"]


def test_a_lone_model_is_not_marked():
    assert best(ct.leaderboard({"m": seeds(0.8)}), "accuracy") == []


def test_a_run_without_a_value_leaves_its_model_without_a_mean():
    constant = ct.score([1, 1], [1, 1])  # whose kappa is 0/0
    other = ct.score([1, 1], [1, 0])
    with pytest.warns(ct.ClasstallyWarning, match=r"models\['a'\]\[1\] has no value for 'kappa'"):
        board = ct.leaderboard({"a": [other, constant], "b": [other] * 2, "c": [other] * 2}, "kappa")
    assert cells(board, "kappa")["a"] == {"mean": None, "std": None, "best": False, "values": [0, None]}
    assert best(board, "kappa") == ["b", "c"]
    assert str(board).splitlines()[1].split() == ["a", "n/a"]


def test_an_infinite_loss_is_the_worst():
    def run(logit):
        return ct.Accumulator(loss=True).update_logits([0], [[0.0, logit]])

    board = ct.leaderboard({"wild": [run(1.0), run(1e4)], "calm": [run(1.0), run(2.0)]}, "perplexity")
    assert str(board).splitlines()[1].split() == ["wild", "inf"]
    assert best(board, "perplexity") == ["calm"]


def test_every_class_is_that_of_any_run():
    models = {"a": ct.score(["x", "y"], ["x", "y"]), "b": ct.score(["x", "y"], ["x", "z"])}
    with pytest.warns(ct.ClasstallyWarning, match=r"models\['a'\] lacks the class of 'f1\[z\]'"):
        board = ct.leaderboard(models, {"f1[*]": "F1 of", "accuracy": "Acc"})
    assert re.split(r"  +", str(board).splitlines()[0]) == ["model", "F1 of x", "F1 of y", "F1 of z", "Acc"]
    assert [cell["mean"] for cell in cells(board, "f1[z]").values()] == [None, 0]


def test_the_same_folds_in_any_order_and_number_draw_no_warning():
    board = ct.leaderboard({"a": folds(0.8), "b": folds(0.9)[::-1], "c": folds(0.7) + folds(0.6)})
    assert "over runs of 70 to 130 rows each" in str(board)


def test_weights_summed_in_another_order_draw_no_warning():
    weights = np.random.default_rng(0).random(300)
    models = {"a": ct.score(TRUTH, guesses(0), sample_weight=weights)}
    models["b"] = ct.score(TRUTH[::-1], guesses(1)[::-1], sample_weight=weights[::-1])
    assert ct.leaderboard(models).to_dict()["warnings"] == []


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (lambda: seeds(0.8), lambda: [*seeds(0.8, 2), ct.score(TRUTH[1:], TRUTH[1:])], r"\[2\] has 299 rows, .* 300"),
        (lambda: folds(0.8), lambda: folds(0.8)[:2], r"models\['a'\]\[2\] has 130"),
        (lambda: folds(0.8), lambda: [*folds(0.8), folds(0.8)[0]], "not equally often"),
        (lambda: ct.score([0, 1, 1], [0, 1, 1]), lambda: ct.score([0, 0, 1], [0, 1, 1]), "'0' has a support of 2"),
    ],
)
def test_models_on_other_rows_draw_a_warning_that_reports_keep(first, second, said):
    with pytest.warns(ct.ClasstallyWarning, match=said) as caught:
        board = ct.leaderboard({"a": first(), "b": second()})
    assert [each.filename for each in caught] == [__file__]
    for text in (board.report("markdown"), board.report("html"), board.report("json"), board._repr_html_()):
        assert "or the same folds" in text


def test_other_slices_matter_only_to_a_statistic_over_them():
    models = {str(size): ct.score(TRUTH, guesses(0), groups=np.arange(300) // size) for size in (10, 30)}
    ct.leaderboard(models, "accuracy")
    with pytest.warns(ct.ClasstallyWarning, match="other slices"):
        ct.leaderboard(models, "accuracy.group_mean")


def test_a_class_that_one_model_invents_matters_only_to_a_macro_average():
    models = {"a": ct.score(["x", "y", "y"], ["x", "y", "x"]), "b": ct.score(["x", "y", "y"], ["x", "y", "z"])}
    ct.leaderboard(models, ["accuracy", "micro_f1", "weighted_f1", "balanced_accuracy"])
    with pytest.warns(ct.ClasstallyWarning, match=r"models\['b'\] covers 'z', .* Pass labels="):
        ct.leaderboard(models, "macro_recall")
    remedied = ct.leaderboard(models, "macro_recall", labels=["x", "y"])
    assert [cell["mean"] for cell in cells(remedied, "macro_recall").values()] == [0.75, 0.75]


def test_a_fold_that_lacks_a_class_draws_a_warning():
    with pytest.warns(ct.ClasstallyWarning, match=r"covers '2', and models\['m'\]\[1\] doesn't"):
        ct.leaderboard({"m": [ct.score([0, 1, 2], [0, 1, 2]), ct.score([0, 1], [0, 1])]})


def test_other_schemes_of_tags_draw_a_warning():
    tags = [["B-PER", "O"]]
    models = {str(spans): ct.Accumulator(spans=spans).update(tags, tags) for spans in (True, "iob2")}
    with pytest.warns(ct.ClasstallyWarning, match="spans='iob2'"):
        assert "2 tokens" in str(ct.leaderboard(models, "micro_f1"))


def test_one_accumulator_or_file_given_twice_draws_a_warning(tmp_path):
    accumulator = ct.Accumulator()
    runs = [accumulator.reset().update(TRUTH, guesses(seed)) for seed in range(3)]
    accumulator.save(tmp_path / "a.tally")
    for models in ({"m": runs}, {"a": tmp_path / "a.tally", "b": f"{tmp_path}/./a.tally"}):
        with pytest.warns(ct.ClasstallyWarning, match="are the same run"):
            ct.leaderboard(models)


def test_arguments_without_effect_draw_a_warning():
    r = ct.Accumulator(loss=True).update_proba([0, 1], [0.2, 0.7])
    with pytest.warns(ct.ClasstallyWarning, match="percent is not used"):
        ct.leaderboard({"m": r}, "log_loss", percent=True)
    with pytest.warns(ct.ClasstallyWarning, match="exclude is not used"):
        ct.leaderboard({"m": r}, "accuracy", exclude=[0])


@pytest.mark.parametrize(
    ("models", "options", "said"),
    [
        (lambda r: [r], {}, "Pass a dict"),
        (lambda r: {}, {}, "Pass a dict"),
        (lambda r: {"m": []}, {}, "'m' has no runs"),
        (lambda r: {"m": [r, 0.9]}, {}, r"models\['m'\]\[1\]: 0.9 is no run"),
        (lambda r: {"m": [[r]]}, {}, "is no run"),
        (lambda r: {1: r, "1": r}, {}, "Two models are named '1'"),
        (lambda r: {"m": ct.Comparison()}, {}, r"\.a and \.b"),
        (lambda r: {"m": "missing.tally"}, {}, "missing.tally"),
        (lambda r: {"m": r, "n": ct.Accumulator(spans=True)}, {}, "different things"),
        (lambda r: {"m": r}, {"metrics": "binary_roc_auc"}, r"models\['m'\]: .*bins"),
        (lambda r: {"m": r}, {"metrics": "macro_fl"}, "No metric is named"),
        (lambda r: {"m": r}, {"metrics": []}, "metrics is empty"),
        (lambda r: {"m": r}, {"metrics": None}, "Pass a string"),
        (lambda r: {"m": ct.Accumulator()}, {"metrics": "f1[*]"}, "No run has a class"),
        (lambda r: {"m": r}, {"digits": -1}, "digits is -1"),
        (lambda r: {"m": r}, {"digits": "2"}, "digits is '2'"),
        (lambda r: {"m": r}, {"percent": "yes"}, "percent is 'yes'"),
    ],
)
def test_bad_input_is_refused(models, options, said):
    with pytest.raises(ct.ClasstallyError, match=said):
        ct.leaderboard(models(with_accuracy(90)), **options)


@pytest.fixture(scope="module")
def board():
    models = {"bert": [with_accuracy(right) for right in (90, 92, 94)], "cnn": with_accuracy(85)}
    return ct.leaderboard(models, {"accuracy": "Acc", "error_rate": "Err"}, percent=True, digits=1)


def test_text(board):
    assert str(board).splitlines() == [
        "model  runs      Acc (%)     Err (%)",
        "bert      3  *92.0 ± 2.0  *8.0 ± 2.0",
        "cnn       1   85.0        15.0",
        "",
        "Mean ± standard deviation over runs of 100 rows each.",
        "* marks the best; lower is better for Err.",
    ]


def test_markdown(board):
    assert board.report("markdown").splitlines()[:4] == [
        "| model | runs | Acc (%) | Err (%) |",
        "| :-- | --: | --: | --: |",
        "| bert | 3 | **92.0 ± 2.0** | **8.0 ± 2.0** |",
        "| cnn | 1 | 85.0 | 15.0 |",
    ]


def test_latex(board):
    assert board.report("latex").splitlines() == [
        r"\begin{tabular}{lccc}",
        r"\toprule",
        r"model & runs & Acc (\%) & Err (\%) \\",
        r"\midrule",
        r"bert & 3 & \textbf{92.0 $\pm$ 2.0} & \textbf{8.0 $\pm$ 2.0} \\",
        r"cnn & 1 & 85.0 & 15.0 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert "m & $-$1.0000" in ct.leaderboard({"m": ct.score([0, 1], [1, 0])}, "mcc").report("latex")


def test_html_marks_the_best_on_a_page_and_in_a_notebook(board):
    for page in (board.report("html"), board._repr_html_()):
        assert re.findall("<b>(.*?)</b>", html.unescape(page)) == ["92.0 ± 2.0", "8.0 ± 2.0"]
    assert "<script" not in board._repr_html_()


def test_csv_json_and_pandas_hold_the_same_unrounded_figures(board):
    frame = board.to_pandas()
    rows = list(csv.DictReader(io.StringIO(board.report("csv"))))
    assert json.loads(board.report("json")) == board.to_dict()
    assert len(rows) == 4
    for row in rows:
        cell = cells(board, row["metric"])[row["model"]]
        own = frame[row["metric"]].loc[row["model"]]
        assert float(row["mean"]) == cell["mean"] == own["mean"] < 1
        assert row["best"] == str(cell["best"]) == str(own["best"])
        if row["runs"] == "1":
            assert (row["std"], cell["std"], math.isnan(own["std"])) == ("", None, True)
        else:
            assert float(row["std"]) == cell["std"] == own["std"]
    assert board.to_pandas(runs=True).loc["bert", "accuracy"].tolist() == [0.9, 0.92, 0.94]


@pytest.mark.parametrize("name", FORMATS)
def test_a_title_is_shown_or_warned_of(board, name):
    if FORMATS[name].has_title:
        assert "Test set" in board.report(name, title="Test set")
    else:
        with pytest.warns(ct.ClasstallyWarning, match="title is not used"):
            board.report(name, title="Test set")


def test_an_unknown_format_is_refused(board):
    with pytest.raises(ct.ClasstallyError, match=r"format is 'tex'.*'latex'"):
        board.report("tex")


@pytest.fixture(scope="module")
def awkward():
    r = ct.score(AWKWARD, AWKWARD)
    return ct.leaderboard(dict.fromkeys(AWKWARD, r), {"f1[*]": "", "error_rate": "<b>|_"})


def test_names_stay_text_in_latex(awkward):
    lines = awkward.report("latex", title="100% {x}").splitlines()
    assert lines[2] == r"\caption{100\% \{x\}}"
    assert [line.split(" & ")[0] for line in lines[7:-3]] == [
        r"a\_b \& 50\% \#1",
        r"\$x\textasciicircum{}2\$ \textasciitilde{} \textbackslash{}input\{z\}",
        "{}[a]",
        "{}*b",
        r"\textless{}b\textgreater{}\textbar{}\texttt{\char34}q\texttt{\char34}",
        "=1+1",
        r"two\textbackslash{}nlines",
        r"a-{}-b ?\textasciigrave{}",
    ]
    assert r"a\_b \& 50\% \#1" in lines[5]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(awkward, tmp_path):
    table = awkward.report("latex", title=AWKWARD[1])
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "table.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "table.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if "booktabs.sty' not found" in done.stdout:
        pytest.skip("booktabs is not installed")
    assert done.returncode == 0, done.stdout


def test_names_stay_text_in_the_other_formats(awkward):
    markdown = awkward.report("markdown")
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines()[:10]} == {11}
    assert not re.search(r"(?<!\\)[<$]", markdown)
    for page in (awkward.report("html"), awkward._repr_html_()):
        assert "<b>|" not in page
        assert "&lt;b&gt;|" in page
    assert "'=1+1" in {row["model"] for row in csv.DictReader(io.StringIO(awkward.report("csv")))}
    assert "two\nlines" not in str(awkward)
    assert awkward.to_pandas().index.tolist() == AWKWARD


def test_it_pickles_under_its_public_name(board):
    pickled = pickle.dumps(board)
    assert b"classtally._" not in pickled
    assert [pickle.loads(pickled).report(name) for name in FORMATS] == [board.report(name) for name in FORMATS]


def test_the_manuals_tests_take_a_row_and_a_seed_as_one_observation_each():
    right = np.array([[guesses(seed + 3 * model) == TRUTH for seed in range(3)] for model in range(2)])
    both = ct.Comparison()
    for seed in range(3):
        both.update(TRUTH, guesses(seed), guesses(seed + 3), groups={"row": np.arange(300), "seed": np.full(300, seed)})
    over_rows = both.regroup("row").result().difference("accuracy", over="groups")
    over_seeds = both.regroup("seed").result().difference("accuracy.group_mean")
    assert over_rows.p_value == pytest.approx(stats.ttest_rel(*right.mean(axis=1)).pvalue, rel=0.02)
    assert over_seeds.p_value == pytest.approx(stats.ttest_rel(*right.mean(axis=2)).pvalue)
