"""`loss=True`: log loss, perplexity and the Brier score without bins."""

import numpy as np
import pytest

import classtally as ct
from tests.support import refused

metrics = pytest.importorskip("sklearn.metrics")


def softmax(logits):
    raised = np.exp(logits - logits.max(-1, keepdims=True))
    return raised / raised.sum(-1, keepdims=True)


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize(("rows", "width"), [(50, 2), (50, 7), (30_000, 7), (50, 63), (50, 64), (900, 5001)])
def test_losses_are_those_of_scikit_learn(rows, width, declared, rng):
    true, logits, weights = rng.integers(0, width, rows), 2 * rng.normal(size=(rows, width)), rng.random(rows)
    chances, like = softmax(logits), ct.Accumulator(width if declared else None, loss=True, top_k=2)
    log_loss = metrics.log_loss(true, chances, sample_weight=weights, labels=range(width))
    brier = metrics.brier_score_loss(true, chances, sample_weight=weights, labels=range(width))
    for method, scores in (("update_logits", logits), ("update_proba", chances)):
        parts = (slice(7), slice(7, None))
        r = sum(getattr(like.empty(), method)(true[p], scores[p], sample_weight=weights[p]) for p in parts).result()
        assert [r.log_loss(), r.metric("perplexity"), r.brier()] == pytest.approx(
            [log_loss, np.exp(log_loss), brier], rel=1e-9
        )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("width", [9, 3000])
def test_log_loss_is_torchs_cross_entropy(width, dtype, rng):
    torch = pytest.importorskip("torch")
    true = torch.as_tensor(np.where(rng.random((4, 20)) < 0.2, -100, rng.integers(0, width, (4, 20))))
    logits = torch.as_tensor(rng.normal(500, 3, (4, 20, width))).to(getattr(torch, dtype))
    expected = torch.nn.functional.cross_entropy(logits.double().swapaxes(1, 2), true).item()
    like = ct.Accumulator(width, ignore=-100, loss=True)
    logits[true == -100] = torch.nan
    for state in (
        like.empty().update_logits(true, logits),
        like.empty().update_logits(true, logits.swapaxes(1, 2).contiguous(), axis=1),
    ):
        assert state.result().log_loss() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("width", [5, 200])
def test_losses_are_the_same_with_bins_by_slice_and_under_other_labels(width, rng):
    true, logits, names = rng.integers(0, width, 90), rng.normal(size=(90, width)), [f"c{n}" for n in range(width)]
    logits[np.arange(90), (true + 1) % width] = -np.inf
    state = ct.Accumulator(names, loss=True).update_logits([names[n] for n in true], logits, groups=np.arange(90) % 2)
    binned, wanted = ct.Accumulator(bins=4).update_logits(true[1::2], logits[1::2]), ["log_loss", "brier"]
    assert state.result().groups[1].metrics(wanted) == pytest.approx(binned.result().metrics(wanted), rel=1e-9)


@pytest.mark.parametrize("width", [1, 3, 100])
def test_multilabel_losses_are_means_over_the_judged_cells(monkeypatch, width, rng):
    monkeypatch.setattr(
        "classtally._tasks.scores.empty", lambda size, dtype=float: np.full(size, -7, dtype)
    )  # old memory
    true, logits = rng.integers(-1, 2, (80, width)), rng.normal(size=(80, width))
    r = ct.Accumulator(multilabel=True, ignore=-1, loss=True).update_logits(true, logits).result()
    cells = true[true >= 0], 1 / (1 + np.exp(-logits[true >= 0]))
    assert [r.log_loss(), r.brier()] == pytest.approx([metrics.log_loss(*cells), metrics.brier_score_loss(*cells)])


def test_one_score_a_row(rng):
    true, chances = rng.integers(0, 2, 80), rng.random(80)
    r = ct.Accumulator(loss=True).update_proba(true, chances).result()
    assert [r.log_loss(), r.brier()] == pytest.approx(
        [metrics.log_loss(true, chances), metrics.brier_score_loss(true, chances)]
    )


@pytest.mark.parametrize("width", [5, 200])
def test_bad_input_changes_no_sum(width):
    true, logits = np.zeros(9, int), np.zeros((9, width))
    state = ct.Accumulator(width, loss=True).update_logits(true, logits)
    with refused(state, r"y_true\[8\] is 1000000"):
        state.update_logits(np.append(true[1:], 10**6), logits)
    logits[4, 2] = np.nan
    with refused(state, r"logits\[4, 2\] is nan"):
        state.update_logits(true, logits)


@pytest.mark.parametrize("settings", [{"loss": True}, {"bins": True}])
@pytest.mark.parametrize("width", [2, 3, 100, 700])
@pytest.mark.parametrize("gap", [10, 30, 100, 2000, 3e38])
def test_the_loss_of_logits_is_not_clipped(settings, width, gap):
    logits = np.zeros((2, width))
    logits[:, -1] = gap
    r = ct.Accumulator(**settings, ignore=-100).update_logits([0, -100], logits).result()
    assert r.log_loss() == pytest.approx(np.logaddexp.reduce(logits[0]), rel=1e-12)


@pytest.mark.parametrize("multilabel", [False, True])
def test_nor_is_that_of_one_logit_a_row_or_cell(multilabel):
    state = ct.Accumulator(loss=True, multilabel=multilabel).update_logits([[0, 1], [1, 1]], [[30, -900], [50, 2]])
    assert state.result().log_loss() == pytest.approx(np.logaddexp(0, [30, 900, -50, -2]).mean(), rel=1e-12)


@pytest.mark.parametrize("logits", [[-np.inf], [[0, -np.inf]], [[np.inf, 0, 0]], [[1e308] + [-1e308] * 99]])
def test_only_an_infinite_gap_is_clipped(logits):
    assert ct.Accumulator(loss=True).update_logits([1], logits).result().log_loss() == pytest.approx(52 * np.log(2))


@pytest.mark.parametrize("threshold", [0, 1])
def test_a_threshold_does_not_change_the_losses_of_two_logits(threshold):
    r = ct.Accumulator(bins=True, threshold=threshold).update_logits([0, 0], [[0.0, -800], [0, 800]]).result()
    assert (r.log_loss(), r.brier()) == pytest.approx((400, 0.5))
