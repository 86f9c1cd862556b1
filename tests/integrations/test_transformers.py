import os

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

import classtally as ct
from tests.integrations.training_support import CASES, NO_WARNINGS, case, close_to, run_example, sentences

os.environ.setdefault("HF_HUB_OFFLINE", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")

from classtally.integrations.transformers import ComputeMetrics  # noqa: E402

pytestmark = NO_WARNINGS
MODES = pytest.mark.parametrize(
    "mode",
    [{}, {"batch_eval_metrics": True}, {"eval_do_concat_batches": False}],
    ids=["at once", "by batch", "as lists"],
)


def bert(kind, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    return kind(transformers.BertConfig(vocab_size=12, num_labels=3, **sizes, **options))


def examples(label, is_ragged=False):
    rng = np.random.default_rng(0)
    rows = [rng.integers(1, 12, rng.integers(3, 9) if is_ragged else 5) for _ in range(53)]
    return [{"input_ids": torch.tensor(tokens), "labels": torch.tensor(label(tokens))} for tokens in rows]


def padded(rows):
    tokens, labels = ([row[key] for row in rows] for key in ("input_ids", "labels"))
    tokens = torch.nn.utils.rnn.pad_sequence(tokens, batch_first=True)
    labels = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)
    return {"input_ids": tokens, "attention_mask": (tokens > 0).long(), "labels": labels}


def trained(folder, model, rows, compute_metrics, mode, **options):
    """The metrics after two epochs, each of which was evaluated, and each row's logits."""
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=2,
        learning_rate=0.01,
        eval_strategy="epoch",
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
        **{"save_strategy": "no"} | mode,
    )
    trainer = transformers.Trainer(
        model, arguments, train_dataset=rows, eval_dataset=rows, compute_metrics=compute_metrics, **options
    )
    trainer.train()
    metrics = trainer.evaluate()
    with torch.no_grad():
        return metrics, [model.eval()(row["input_ids"][None]).logits[0] for row in rows]


def evaluation(predictions, labels):
    return transformers.EvalPrediction(np.array(predictions), np.array(labels))


@MODES
def test_sequence_classification(tmp_path, mode):
    rows, compute = examples(lambda tokens: tokens[0] % 3), ComputeMetrics(["accuracy", "macro_f1"])
    model = bert(transformers.BertForSequenceClassification, output_hidden_states=True)  # so outputs are tuples
    best = {"save_strategy": "epoch", "load_best_model_at_end": True, "metric_for_best_model": "macro_f1"}
    metrics, logits = trained(tmp_path, model, rows, compute, mode | best)
    true, pred = [row["labels"].item() for row in rows], torch.stack(logits).argmax(1)
    assert metrics["eval_macro_f1"] == pytest.approx(f1_score(true, pred, average="macro"))
    assert metrics["eval_accuracy"] == pytest.approx(accuracy_score(true, pred))
    assert type(metrics["eval_accuracy"]) is float
    assert compute.last_result.n == 53


@MODES
def test_token_classification_leaves_out_padding(tmp_path, mode):
    rows = examples(lambda tokens: np.roll(tokens, 1) % 3, is_ragged=True)
    compute = ComputeMetrics("micro_f1", ct.Accumulator(3), exclude=[0])
    model = bert(transformers.BertForTokenClassification)
    metrics, logits = trained(tmp_path, model, rows, compute, mode, data_collator=padded)
    true, pred = torch.cat([row["labels"] for row in rows]), torch.cat(logits).argmax(1)
    assert metrics["eval_micro_f1"] == pytest.approx(f1_score(true, pred, average="micro", labels=[1, 2]))
    assert compute.last_result.n == len(true)


@pytest.mark.parametrize("by_batch", [False, True])
@pytest.mark.parametrize("outputs", ["logits", "labels"])
def test_causal_model_is_scored_on_the_next_token(tmp_path, by_batch, outputs):
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=12, n_embd=16, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    rows, compute = (
        examples(lambda tokens: tokens, is_ragged=True),
        ComputeMetrics("macro_f1", outputs=outputs, shift=True),
    )
    metrics, logits = trained(
        tmp_path,
        transformers.GPT2LMHeadModel(config),
        rows,
        compute,
        {"batch_eval_metrics": by_batch},
        data_collator=padded,
        preprocess_logits_for_metrics=(lambda logits, labels: logits.argmax(-1)) if outputs == "labels" else None,
    )
    true, pred = torch.cat([row["labels"][1:] for row in rows]), torch.cat([row[:-1].argmax(1) for row in logits])
    assert metrics["eval_macro_f1"] == pytest.approx(f1_score(true, pred, average="macro"))
    assert compute.last_result.n == len(true)


def test_multilabel_classification(tmp_path):
    rows = examples(lambda tokens: (tokens[:3] > 5).astype(np.float32))
    model = bert(transformers.BertForSequenceClassification, problem_type="multi_label_classification")
    compute = ComputeMetrics("macro_f1", ct.Accumulator(multilabel=True))
    metrics, logits = trained(tmp_path, model, rows, compute, {"batch_eval_metrics": True})
    true = torch.stack([row["labels"] for row in rows])
    assert metrics["eval_macro_f1"] == pytest.approx(f1_score(true, torch.stack(logits) > 0, average="macro"))


@CASES
@pytest.mark.parametrize("size", [12, 5], ids=["at once", "by batch"])
def test_every_kind_of_name_is_computed(kind, size):
    names, acc, expected = case(kind)
    compute = ComputeMetrics(names, acc, groups="sample")
    batches = list(zip(*(torch.from_numpy(each).split(size) for each in sentences()), strict=True))
    for _ in range(2):
        for place, (labels, logits) in enumerate(batches, 1):
            values = compute(transformers.EvalPrediction(logits, labels), compute_result=place == len(batches))
        assert values == close_to(expected)
        assert list(compute.last_result.groups) == list(range(12))


def evaluated(folder, model, rows, compute_metrics, **options):
    arguments = transformers.TrainingArguments(folder, use_cpu=True, report_to=[], disable_tqdm=True, **options)
    collator = padded if rows[0]["labels"].ndim else None
    return transformers.Trainer(model, arguments, data_collator=collator, compute_metrics=compute_metrics).evaluate(
        rows
    )


@MODES
def test_a_mixture_of_experts_is_scored_on_its_logits_and_not_its_auxiliary_loss(tmp_path, mode):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_local_experts": 2}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.MixtralConfig(vocab_size=12, output_router_logits=True, use_cache=False, **sizes, **heads)
    model, rows = transformers.MixtralForCausalLM(config).eval(), examples(lambda tokens: tokens)
    with torch.no_grad():
        output = model(**(batch := padded(rows)))
    assert list(output)[:3] == ["loss", "aux_loss", "logits"]
    loss = torch.nn.functional.cross_entropy(output.logits[:, :-1].flatten(0, 1), batch["labels"][:, 1:].flatten())
    compute = ComputeMetrics("perplexity", ct.Accumulator(loss=True), shift=True)
    assert evaluated(tmp_path, model, rows, compute, **mode)["eval_perplexity"] == pytest.approx(
        loss.exp().item(), 1e-5
    )


def gpt2():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=12, n_embd=16, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    return transformers.GPT2LMHeadModel(config).eval()


def bart(kind):
    sizes = {"d_model": 8, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "encoder_layers": 1, "decoder_layers": 1}
    return kind(transformers.BartConfig(vocab_size=12, encoder_attention_heads=1, decoder_attention_heads=1, **sizes))


def perplexity(**options):
    return ComputeMetrics("perplexity", ct.Accumulator(loss=True), **options)


def own_perplexity(model, rows):
    with torch.no_grad():
        return pytest.approx(model.eval()(**padded(rows)).loss.exp().item(), 1e-5)


@MODES
def test_a_causal_model_without_shift_draws_a_warning_whose_remedy_is_right(tmp_path, mode):
    model, rows = gpt2(), examples(lambda tokens: tokens, is_ragged=True)
    with pytest.warns(ct.ClasstallyWarning, match="GPT2LMHeadModel is a causal language model.*Pass shift=True"):
        evaluated(tmp_path, model, rows, perplexity(), **mode)
    found = evaluated(tmp_path, model, rows, perplexity(shift=True), **mode)
    assert found["eval_perplexity"] == own_perplexity(model, rows)


def test_a_wrapper_draws_the_warning_unless_it_shifts(tmp_path):
    model, rows, compute = gpt2(), examples(lambda tokens: tokens), perplexity()
    with pytest.warns(ct.ClasstallyWarning, match="Pass shift=True"):
        evaluated(tmp_path, model, rows, lambda eval_pred: compute(eval_pred))

    def shifting(eval_pred):
        shifted = transformers.EvalPrediction(eval_pred.predictions[:, :-1], eval_pred.label_ids[:, 1:])
        return compute(shifted)

    assert evaluated(tmp_path, model, rows, shifting)["eval_perplexity"] == own_perplexity(model, rows)


@pytest.mark.parametrize("kind", ["BertForMaskedLM", "BartForConditionalGeneration", "BartForCausalLM"])
def test_language_models_that_need_no_shift_draw_no_warning(tmp_path, kind):
    make = bert if kind.startswith("Bert") else bart
    model, rows = make(getattr(transformers, kind)), examples(lambda tokens: tokens)[:8]
    assert evaluated(tmp_path, model, rows, perplexity())["eval_perplexity"] == own_perplexity(model, rows)


def test_an_encoder_decoder_with_shift_draws_a_warning(tmp_path):
    model, rows = bart(transformers.BartForConditionalGeneration), examples(lambda tokens: tokens)[:8]
    with pytest.warns(ct.ClasstallyWarning, match="Leave shift=True out"):
        evaluated(tmp_path, model, rows, perplexity(shift=True))


def test_outputs_that_do_not_tell_which_holds_the_logits_draw_a_word():
    labels, logits, losses = np.array([0, 1, 1]), np.array([[1.0, 0.0], [0.0, 1.0], [0.0, 1.0]]), np.full(3, 0.3)
    both = transformers.EvalPrediction((losses, logits), labels)
    with pytest.warns(UserWarning, match="both fit the labels"):
        ComputeMetrics("accuracy")(both)
    with pytest.raises(ct.ClasstallyError, match="None of the model's outputs"):
        ComputeMetrics("accuracy", ct.Accumulator(3))(both)
    wider = transformers.EvalPrediction((losses, np.pad(logits, [(0, 0), (0, 1)])), labels)
    assert ComputeMetrics("accuracy", ct.Accumulator(3))(wider) == {"accuracy": 1.0}


@pytest.mark.parametrize(
    ("best", "greater", "remedy"),
    [("error_rate", None, False), ("eval_perplexity", None, False), ("f1[1]", False, True)],
)
def test_a_best_model_in_the_wrong_direction_draws_a_warning(tmp_path, best, greater, remedy):
    model, rows = bert(transformers.BertForSequenceClassification), examples(lambda tokens: tokens[0] % 3)[:8]
    compute = ComputeMetrics(["error_rate", "perplexity", "f1[*]", "log_loss"], ct.Accumulator(3, loss=True))
    with pytest.warns(UserWarning, match=f"Pass greater_is_better={remedy}"):
        evaluated(tmp_path, model, rows, compute, metric_for_best_model=best, greater_is_better=greater)
    evaluated(tmp_path, model, rows, compute, metric_for_best_model=best, greater_is_better=remedy)
    evaluated(tmp_path, model, rows, compute, metric_for_best_model="log_loss")


def test_the_direction_of_a_plain_name_is_known(tmp_path):
    model, rows = bert(transformers.BertForSequenceClassification), examples(lambda tokens: tokens[0] % 3)[:8]
    compute = ComputeMetrics(["fnr[*]", "recall[*]"], ct.Accumulator(3), plain_names=True)
    evaluated(tmp_path, model, rows, compute, metric_for_best_model="recall/1")
    with pytest.warns(UserWarning, match="Lower is better for fnr/1"):
        evaluated(tmp_path, model, rows, compute, metric_for_best_model="eval_fnr/1")


def test_a_deferred_batch_never_waits_for_its_device():
    compute = ComputeMetrics("perplexity", ct.Accumulator(5, loss=True, defer=True), shift=True)
    labels, logits = (torch.as_tensor(each, device="meta") for each in sentences())  # reading a value would raise
    assert compute(transformers.EvalPrediction(logits, labels), compute_result=False) == {}


def test_logits_between_zero_and_one_stay_logits():
    compute = ComputeMetrics("accuracy")
    assert compute(evaluation([0.3, 0.2], [1, 1]), compute_result=False) == {}
    assert compute(evaluation([-2.0, 4.0], [0, 1]), compute_result=True) == {"accuracy": 1.0}


def test_abandoned_evaluation_does_not_reach_the_next():
    compute = ComputeMetrics("accuracy")
    compute(evaluation([[0.0, 1.0]], [0]), compute_result=False)
    with pytest.raises(ct.ClasstallyError, match="nan"):
        compute(evaluation([[np.nan, 1.0]], [0]), compute_result=False)
    assert compute(evaluation([[0.0, 1.0]], [1])) == {"accuracy": 1.0}
    compute(evaluation([[0.0, 1.0]], [0]), compute_result=False)
    compute.reset()
    assert compute(evaluation([[0.0, 1.0]], [1])) == {"accuracy": 1.0}


@pytest.mark.parametrize(
    ("options", "prediction", "message"),
    [
        ({}, evaluation([[1, 0]], [[1, 1]]), 'outputs="labels"'),
        ({}, evaluation([[0.5, 0.1]], [[1, 1]]), "multilabel=True"),
        ({"shift": True}, evaluation([[0.5, 0.1]], [1]), "needs a sequence of labels"),
        ({}, transformers.EvalPrediction(np.zeros((1, 2)), (np.zeros(1), np.zeros(1))), "label_names"),
    ],
)
def test_bad_predictions_are_refused(options, prediction, message):
    with pytest.raises(ct.ClasstallyError, match=message):
        ComputeMetrics("accuracy", **options)(prediction)


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(ct.ClasstallyError, match="No metric is named 'acuracy'"):
        ComputeMetrics(["macro_f1", "acuracy"])
    with pytest.raises(ct.ClasstallyError, match="outputs is 'scores'"):
        ComputeMetrics("accuracy", outputs="scores")
    with pytest.raises(ct.ClasstallyError, match='Pass groups="sample"'):
        ComputeMetrics("macro_dice.group_mean")
    with pytest.raises(ct.ClasstallyError, match="groups is of type list"):
        ComputeMetrics("accuracy", groups=[0, 1])


def test_example_runs(tmp_path):
    assert "entity F1" in run_example("transformers_trainer.py", tmp_path)
