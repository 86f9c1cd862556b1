"""Run by test_lightning.py: Lightning's DDP on two gloo ranks. The test also borrows the model."""

import os
import warnings

import lightning.pytorch as pl
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import ModelParallelStrategy
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from classtally.integrations.lightning import MetricsCallback
from classtally.integrations.torch import EvaluationSampler
from tests.integrations.training_support import ROWS, blobs, counts, launch

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def as_logits(y, logits):
    return {"y_true": y, "logits": logits}


class Model(pl.LightningModule):
    def __init__(self, returns=as_logits):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.returns, self.trained_on = torch.nn.Linear(6, 4), returns, []

    def training_step(self, batch, batch_idx):
        logits = self.linear(batch[0])
        self.trained_on.append((batch[1], logits.detach().argmax(1)))
        return {"loss": torch.nn.functional.cross_entropy(logits, batch[1]), "y_true": batch[1], "logits": logits}

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        return self.returns(batch[1], self.linear(batch[0]))

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

    def labels_for(self, rows=ROWS, seed=0):
        """True and predicted labels."""
        x, y = blobs(rows, seed=seed)
        return y.tolist(), self.linear(torch.from_numpy(x)).argmax(1).tolist()


class TensorParallel(Model):
    def configure_model(self):
        from torch.distributed.tensor import Replicate
        from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

        parallelize_module(
            self.linear, self.device_mesh["tensor_parallel"], ColwiseParallel(output_layouts=Replicate())
        )


def dataset(rows=ROWS, seed=0):
    return TensorDataset(*map(torch.from_numpy, blobs(rows, seed=seed)))


def loader(rows=ROWS, seed=0, batch_size=32, **options):
    return DataLoader(dataset(rows, seed), batch_size=batch_size, **options)


def work(rank):
    os.environ["LOCAL_RANK"] = str(rank)  # tells Lightning that the processes exist already

    def run(method, model, *loaders, names=("accuracy", "macro_f1"), stages=("val", "test"), strategy="ddp", **options):
        callback = MetricsCallback(names, stages=stages)
        trainer = pl.Trainer(
            strategy=strategy,
            devices=2,
            plugins=[LightningEnvironment()],
            callbacks=[callback],
            max_epochs=2,
            enable_checkpointing=False,
            **QUIET | options,
        )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            getattr(trainer, method)(model, *loaders)
        return {
            "counts": {key: counts(result) for key, result in callback.last_results.items()},
            "logged": {key: value.item() for key, value in trainer.callback_metrics.items()},
            "warnings": [str(one.message) for one in caught if "exact:" in str(one.message) or "sync_dist" in str(one)],
        }

    model = Model()
    report = {"fit": run("fit", model, loader(shuffle=True), loader(), stages=("train", "val"))}
    report["labels"], report["labels_of_one"] = model.labels_for(), model.labels_for(1)
    exact = [
        loader(batch_size=33),  # the repeat is alone in its batch
        loader(sampler=DistributedSampler(dataset(), shuffle=True)),
        loader(sampler=list(range(ROWS))[::-1]),  # Lightning wraps this one
        loader(sampler=EvaluationSampler(dataset())),
        loader(batch_size=33, sampler=EvaluationSampler(dataset())),  # one rank has a batch more
    ]
    report["samplers"] = run("test", model, exact)
    report["one_row"] = run("test", model, loader(1))
    model.allow_zero_length_dataloader_with_multiple_devices = True
    report["no_rows"] = run("test", model, [loader(), loader(1, sampler=EvaluationSampler(dataset(1)))])
    report["unsplit"] = run("test", model, loader(), use_distributed_sampler=False)
    report["limited"] = run("test", model, loader(), limit_test_batches=2)
    model.returns = lambda y, logits: as_logits(y.repeat(3), logits.repeat(3, 1))
    report["flattened"] = run("test", model, loader())
    model.returns = as_logits if rank == 0 else lambda y, logits: None
    report["one_rank_skips"] = run("test", model, loader(), names="f1[*]")
    sharded = TensorParallel()
    sharded.load_state_dict(model.state_dict())
    strategy = ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=2)
    report["tensor_parallel"] = run("test", sharded, loader(), strategy=strategy, inference_mode=False)
    return report


if __name__ == "__main__":
    launch(work, 2)
