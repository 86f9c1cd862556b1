"""Run by test_ignite.py: an Ignite evaluator on two gloo ranks."""

import warnings

import torch
from ignite.engine import Engine
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from classtally.integrations.ignite import Metric
from classtally.integrations.torch import EvaluationSampler
from tests.integrations.training_support import blobs, counts, launch


def work(rank):
    dataset, report = TensorDataset(*map(torch.from_numpy, blobs())), {}
    engine, metric = Engine(lambda engine, batch: (batch[0][:, :4], batch[1])), Metric("accuracy", outputs="logits")
    metric.attach(engine, "accuracy")
    for sampler in (DistributedSampler, EvaluationSampler):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            engine.state.max_epochs = engine.state.epoch_length = None
            engine.run(DataLoader(dataset, batch_size=32, sampler=sampler(dataset)))
        report[sampler.__name__] = [str(one.message) for one in caught if "exact" in str(one.message)]
    restored = Metric("accuracy", outputs="logits")
    restored.load_state_dict(metric.state_dict())
    restored.compute()
    return report | {"counts": counts(metric.last_result), "restored": counts(restored.last_result)}


if __name__ == "__main__":
    launch(work, 2)
