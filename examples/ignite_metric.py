"""PyTorch-Ignite: evaluate after every epoch."""

import torch
from ignite.engine import Events, create_supervised_evaluator, create_supervised_trainer
from torch.utils.data import DataLoader, TensorDataset

from classtally.integrations.ignite import Metric

torch.manual_seed(0)
y = torch.randint(4, (600,))
x = 2 * torch.eye(4)[y] + torch.randn(600, 4)
training = DataLoader(TensorDataset(x[:400], y[:400]), batch_size=32, shuffle=True)
validation = DataLoader(TensorDataset(x[400:], y[400:]), batch_size=64)

model = torch.nn.Linear(4, 4)
trainer = create_supervised_trainer(model, torch.optim.SGD(model.parameters(), lr=0.1), torch.nn.CrossEntropyLoss())
metric = Metric(["accuracy", "macro_f1"], outputs="logits")
evaluator = create_supervised_evaluator(model, {"scores": metric})


@trainer.on(Events.EPOCH_COMPLETED)
def evaluate():
    metrics = evaluator.run(validation).metrics
    print(f"epoch {trainer.state.epoch}: accuracy {metrics['accuracy']:.3f}, macro F1 {metrics['macro_f1']:.3f}")


trainer.run(training, max_epochs=3)
print(metric.last_result)
