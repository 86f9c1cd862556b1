"""Hugging Face Trainer: token classification, scored batch by batch so that no logits pile up."""

import tempfile

import torch
from transformers import BertConfig, BertForTokenClassification, Trainer, TrainingArguments

import classtally as ct
from classtally.integrations.transformers import ComputeMetrics

torch.manual_seed(0)
tags = {0: "O", 1: "PERSON", 2: "PLACE"}
tokens = torch.randint(30, (120, 8))
labels = torch.where(torch.rand(120, 8) < 0.9, tokens % 3, 0)
labels[:, 0] = -100  # as for a [CLS] token
rows = [{"input_ids": row, "labels": row_labels} for row, row_labels in zip(tokens, labels, strict=True)]

config = BertConfig(
    vocab_size=30, hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=16, num_labels=3
)
compute_metrics = ComputeMetrics(["macro_f1", "micro_f1"], ct.Accumulator(tags), exclude=[0])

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
    print(f"eval_macro_f1: {trainer.evaluate()['eval_macro_f1']:.3f}")

print(compute_metrics.last_result)
