"""Mistakes that only the Hugging Face Trainer's own arguments and model show.

The Trainer hands `compute_metrics` only the predictions, and whoever makes these mistakes would pass no more.
So the Trainer is looked for among the callers.
"""

import inspect
from types import FrameType
from typing import Any, NamedTuple

from classtally._metrics.names import direction
from classtally._support.errors import ClasstallyWarning, warn
from classtally.integrations._training import Scoring

# These generate text without an encoder, yet their loss pairs each position with its own label.
_UNSHIFTED_MODEL_TYPES = {"prophetnet", "xlm", "xlnet"}


class _Call(NamedTuple):
    """A Trainer's call of its `compute_metrics`."""

    trainer: Any
    arguments: list[Any]


def warn_of_trainer_mistakes(scoring: Scoring, names: list[str], labels: Any, shift: bool) -> None:
    call = _find_call()
    if call is None:
        return
    _warn_of_wrong_direction(call.trainer.args, scoring, names)
    # A function of the user's in between that passes on other labels may have shifted them.
    if any(getattr(argument, "label_ids", None) is labels for argument in call.arguments):
        _warn_of_wrong_shift(call.trainer, labels, shift)


def _find_call() -> _Call | None:
    callee = inspect.currentframe()
    while callee is not None and callee.f_back is not None:
        caller = callee.f_back
        if caller.f_globals.get("__name__", "").startswith("transformers.trainer"):
            trainer = caller.f_locals.get("self")
            if hasattr(getattr(trainer, "args", None), "metric_for_best_model"):
                return _Call(trainer, _arguments_of(callee))
        callee = caller
    return None


def _arguments_of(frame: FrameType) -> list[Any]:
    info = inspect.getargvalues(frame)
    arguments = [info.locals.get(name) for name in info.args]
    if info.varargs is not None:
        arguments += info.locals.get(info.varargs, ())
    return arguments


def _warn_of_wrong_direction(arguments: Any, scoring: Scoring, names: list[str]) -> None:
    """The Trainer takes every name but those that end in "loss" for higher-is-better."""
    best = arguments.metric_for_best_model or ""
    matching = [name for name in names if f"_{best}".endswith(f"_{name}")]
    if not matching:
        return
    name = max(matching, key=len)
    request = scoring.request_behind(name)
    better = None if request is None else direction(request)
    is_higher = better == "higher"
    if better is not None and bool(arguments.greater_is_better) != is_higher:
        text = (
            f"{better.title()} is better for {name}, so the Trainer will keep the worst model. "
            f"Pass greater_is_better={is_higher} to TrainingArguments."
        )
        warn(ClasstallyWarning("direction", text))


def _warn_of_wrong_shift(trainer: Any, labels: Any, shift: bool) -> None:
    # Generated text is no prediction for each position.
    if getattr(trainer.args, "predict_with_generate", False) or not _are_sequences(labels):
        return
    model = trainer.model
    name = type(model).__name__
    if not shift and _is_causal(model):
        text = (
            f"{name} is a causal language model: each position predicts the next label, but was scored against its "
            "own. Pass shift=True to ComputeMetrics, unless you have shifted the labels or the logits yourself."
        )
        warn(ClasstallyWarning("shift", text))
    elif shift and _is_encoder_decoder(model):
        text = (
            f"{name} is an encoder-decoder model: each position predicts its own label, but was scored against the "
            "next. Leave shift=True out of ComputeMetrics."
        )
        warn(ClasstallyWarning("shift", text))


def _are_sequences(labels: Any) -> bool:
    batches = labels if isinstance(labels, list) else [labels]
    return all(batch.ndim > 1 for batch in batches)


def _is_encoder_decoder(model: Any) -> bool:
    return bool(getattr(getattr(model, "config", None), "is_encoder_decoder", False))


def _is_causal(model: Any) -> bool:
    """Whether the model's loss shifts the labels. Wrappers such as PEFT's pass these attributes through."""
    config = getattr(model, "config", None)
    # The decoder of BART and its kin, used alone, still takes labels that are shifted already.
    is_lone_decoder = hasattr(config, "decoder_layers")
    if _is_encoder_decoder(model) or is_lone_decoder or getattr(config, "model_type", "") in _UNSHIFTED_MODEL_TYPES:
        return False
    can_generate = hasattr(model, "can_generate") and model.can_generate()
    return bool(can_generate) or type(model).__name__.endswith("ForCausalLM")
