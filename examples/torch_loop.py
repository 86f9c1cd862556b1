"""A plain PyTorch loop with exact epoch metrics.

The evaluation is also right on several ranks, once `torch.distributed` is initialised.
"""

import torch
from torch.utils.data import DataLoader, TensorDataset

import classtally as ct
from classtally.integrations.torch import EvaluationSampler, Metrics

torch.manual_seed(0)
y = torch.randint(4, (600,))
x = 2 * torch.eye(4)[y] + torch.randn(600, 4)
training, validation = TensorDataset(x[:400], y[:400]), TensorDataset(x[400:], y[400:])

model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
metrics = Metrics(["macro_f1", "top2_accuracy"], ct.Accumulator(4, top_k=2))

for epoch in range(3):
    for inputs, labels in DataLoader(training, batch_size=32, shuffle=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    metrics.reset()
    with torch.inference_mode():
        for inputs, labels in DataLoader(validation, batch_size=64, sampler=EvaluationSampler(validation)):
            metrics.update_logits(labels, model(inputs))
    scores = metrics.compute()
    print(f"epoch {epoch}: macro F1 {scores['macro_f1']:.3f}, top-2 accuracy {scores['top2_accuracy']:.3f}")

print(metrics.last_result)
