import pytest
from sklearn.metrics import f1_score, top_k_accuracy_score

import classtally as ct
from tests.integrations.training_support import NO_WARNINGS, ROWS, blobs, expected_counts, run, run_example, run_ranks

torch = pytest.importorskip("torch")

from classtally.integrations.torch import EvaluationSampler, all_reduce  # noqa: E402

pytestmark = NO_WARNINGS


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    reports = run_ranks("torch_ranks.py", tmp_path_factory.mktemp("ranks"))
    assert len(reports) == 4
    return reports


def test_training_loop_matches_scikit_learn():
    torch.manual_seed(0)
    x, y = map(torch.from_numpy, blobs())
    model, acc, seen = torch.nn.Linear(6, 4), ct.Accumulator(4, top_k=2), []
    optimizer = torch.optim.SGD(model.parameters(), 0.3)
    for inputs, labels in zip(x.split(32), y.split(32), strict=True):
        logits = model(inputs)
        acc.update_logits(labels, logits)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()
        seen.append(logits.detach())
    logits = torch.cat(seen)
    assert acc.result().f1("macro") == pytest.approx(f1_score(y, logits.argmax(1), average="macro"))
    assert acc.result().metric("top2_accuracy") == pytest.approx(top_k_accuracy_score(y, logits, k=2))


def test_checkpoint_comes_back_under_the_default_load(tmp_path):
    x, y = blobs()
    acc = ct.Accumulator(4, confusion=True).update_logits(y[:200], x[:200, :4])
    torch.save({"model": torch.nn.Linear(6, 4).state_dict(), "metrics": acc.state_dict()}, tmp_path / "checkpoint.pt")
    resumed = acc.empty()
    resumed.load_state_dict(torch.load(tmp_path / "checkpoint.pt")["metrics"])
    assert resumed.update_logits(y[200:], x[200:, :4]).to_bytes() == acc.empty().update_logits(y, x[:, :4]).to_bytes()


def test_two_ranks_give_the_single_process_counts_each_time(ranks):
    x, y = blobs()
    for report in ranks[:2]:
        assert report["first"] == report["second"] == expected_counts(y, x[:, :4].argmax(1))
        assert report["first"]["n"] == ROWS
    assert [report["own_rows"] for report in ranks[:2]] == [199, 198]


def test_sampler_padding(ranks):
    assert [report["five"] for report in ranks] == [[5, 4 / 5]] * 4
    assert ranks[0]["five_padded"] == [8, 6 / 8]


def test_a_rank_with_no_rows(ranks):
    assert [report["one_rank_empty"] for report in ranks[:2]] == [1 / 2] * 2


def test_ranks_with_other_labels(ranks):
    assert [report["other_labels"] for report in ranks[:2]] == pytest.approx([7 / 9] * 2)


def test_other_settings_are_refused_on_every_rank(ranks):
    assert all("different settings: ignore=" in report["other_settings"] for report in ranks[:2])


def test_rank_outside_the_group_is_refused(ranks):
    assert "Rank 2 is not in group" in ranks[2]["outsider"]


def test_metrics_compute_the_rows_of_all_ranks_each_time(ranks):
    x, y = blobs()
    expected = pytest.approx({"macro_f1": f1_score(y, x[:, :4].argmax(1), average="macro")})
    assert [report["metrics"]["computed"] for report in ranks] == [[expected] * 2] * 4


def test_metrics_resume_from_a_checkpoint_a_rank_twice_over(ranks):
    assert [report["metrics"]["own"] for report in ranks] == [[ROWS + 4, []]] * 4
    assert [report["metrics"]["own_again"] for report in ranks] == [[ROWS + 8, []]] * 4


def test_one_ranks_checkpoint_is_counted_once_and_draws_a_warning(ranks):
    for rows, (warning,) in (report["metrics"]["first"] for report in ranks):
        assert rows == 100 + 4
        assert "rows of 1 of 4 ranks" in warning
    assert [report["metrics"]["first_after_reset"] for report in ranks] == [[4, []]] * 4


def test_metrics_in_a_ddp_or_fsdp2_model_are_saved_and_loaded_in_every_way(ranks):
    for report in ranks:
        assert report["persistent"] == [{"step": 10, "own": 10, "first": 1, "files": 0}] * 2
        assert report["transient"] == [{"step": 10, "own": 0, "first": 0, "files": 0}] * 2


def test_without_a_process_group_the_result_is_a_copy():
    acc = ct.Accumulator(shard="a").update([0, 1], [0, 0])
    reduced = all_reduce(acc)
    assert reduced.to_bytes() == acc.to_bytes()
    reduced.update([1], [1])
    assert acc.result().n == 2
    comparison = ct.Comparison().update([0, 1], [0, 0], [0, 1])
    assert all_reduce(comparison).to_bytes() == comparison.to_bytes()


def test_all_reduce_refuses_a_result():
    with pytest.raises(ct.ClasstallyError, match="type Result"):
        all_reduce(ct.Accumulator().result())


@pytest.mark.parametrize("rows", [0, 1, 5, 8, ROWS])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_sampler_hands_out_each_row_once(rows, size):
    samplers = [EvaluationSampler(range(rows), size, rank) for rank in range(size)]
    assert sorted(index for sampler in samplers for index in sampler) == list(range(rows))
    assert [len(sampler) for sampler in samplers] == [len(list(sampler)) for sampler in samplers]


def test_sampler_without_a_process_group_has_every_row():
    assert list(EvaluationSampler("abc")) == [0, 1, 2]


@pytest.mark.parametrize("arguments", [("ab", 2, 2), ("ab", 2, None), ("ab", None, 0), ("ab", 0, 0), (iter("ab"),)])
def test_sampler_refuses_bad_arguments(arguments):
    with pytest.raises(ct.ClasstallyError, match=r"num_replicas is|no length"):
        EvaluationSampler(*arguments)


@pytest.mark.parametrize("extra", ["torch", "lightning", "transformers", "keras", "ignite"])
def test_missing_framework_names_its_extra(extra):
    code = f"""
import sys
sys.modules[{extra!r}] = sys.modules["torch"] = None
try:
    import classtally.integrations.{extra}
except ImportError as error:
    print(error)
"""
    assert f'pip install ".[{extra}]"' in run("-c", code)


def test_example_runs(tmp_path):
    assert "macro F1" in run_example("torch_loop.py", tmp_path)
