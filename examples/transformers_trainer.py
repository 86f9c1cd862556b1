"""Hugging Face Trainer: entity F1 of a tagger, scored batch by batch so that no logits pile up."""

import tempfile

import torch
from transformers import BertConfig, BertForTokenClassification, Trainer, TrainingArguments

import classtally as ct
from classtally.integrations.transformers import ComputeMetrics

torch.manual_seed(0)
tags = {0: "O", 1: "B-PER", 2: "I-PER", 3: "B-LOC"}
tokens = torch.randint(30, (120, 8))
labels = torch.where(torch.rand(120, 8) < 0.9, tokens % 4, 0)
labels[:, 0] = -100  # as for a [CLS] token
rows = [{"input_ids": row, "labels": row_labels} for row, row_labels in zip(tokens, labels, strict=True)]

config = BertConfig(
    vocab_size=30, hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=16, id2label=tags
)
compute_metrics = ComputeMetrics(["micro_f1", "f1[*]"], ct.Accumulator(tags, spans=True))

with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder, learning_rate=0.02, batch_eval_metrics=True, save_strategy="no", report_to=[], disable_tqdm=True
    )
    trainer = Trainer(
        BertForTokenClassification(config),
        arguments,
        train_dataset=rows[:80],
        eval_dataset=rows[80:],
        compute_metrics=compute_metrics,
    )
    trainer.train()
    scores = trainer.evaluate()
    print(f"entity F1: {scores['eval_micro_f1']:.3f}, of people: {scores['eval_f1[PER]']:.3f}")

print(compute_metrics.last_result)
