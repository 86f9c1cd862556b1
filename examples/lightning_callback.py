"""Lightning: stop early on the macro F1 of the whole validation set."""

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader, TensorDataset

from classtally.integrations.lightning import MetricsCallback


class Classifier(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def training_step(self, batch, batch_idx):
        x, y = batch
        return torch.nn.functional.cross_entropy(self.linear(x), y)

    def validation_step(self, batch, batch_idx):
        x, y = batch
        return {"y_true": y, "logits": self.linear(x)}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


torch.manual_seed(0)
y = torch.randint(4, (600,))
x = 2 * torch.eye(4)[y] + torch.randn(600, 4)

metrics = MetricsCallback(["accuracy", "macro_f1"])
stopping = pl.callbacks.EarlyStopping("val_macro_f1", mode="max", patience=2)
trainer = pl.Trainer(
    callbacks=[metrics, stopping],
    max_epochs=10,
    devices=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(
    Classifier(),
    DataLoader(TensorDataset(x[:400], y[:400]), batch_size=32, shuffle=True),
    DataLoader(TensorDataset(x[400:], y[400:]), batch_size=64),
)

print(f"best val_macro_f1: {stopping.best_score:.3f}")
print(metrics.last_results["val"])
