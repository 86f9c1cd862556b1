"""A plain PyTorch loop with exact epoch metrics.

The evaluation is also right on several ranks, once `torch.distributed` is initialised.
"""

import torch
from torch.utils.data import DataLoader, TensorDataset

import classtally as ct
from classtally.integrations.torch import EvaluationSampler, all_reduce

torch.manual_seed(0)
y = torch.randint(4, (600,))
x = 2 * torch.eye(4)[y] + torch.randn(600, 4)
training, validation = TensorDataset(x[:400], y[:400]), TensorDataset(x[400:], y[400:])

model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
acc = ct.Accumulator(4, top_k=2)

for epoch in range(3):
    for inputs, labels in DataLoader(training, batch_size=32, shuffle=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    acc.reset()
    with torch.inference_mode():
        for inputs, labels in DataLoader(validation, batch_size=64, sampler=EvaluationSampler(validation)):
            acc.update_logits(labels, model(inputs))
    result = all_reduce(acc).result()
    print(f"epoch {epoch}: macro F1 {result.f1('macro'):.3f}, top-2 accuracy {result.metric('top2_accuracy'):.3f}")

print(result)
