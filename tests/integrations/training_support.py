"""What the tests of the training adapters share."""

import json
import multiprocessing
import os
import pickle
import pickletools
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import classtally as ct
from tests.support import HANG_TIMEOUT

ROOT = Path(__file__).parents[2]
ROWS = 397  # a prime, so no batch size or number of ranks divides it
ANIMALS = ["cat", "dog", "bird", "fish", "ant"]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
NO_WARNINGS = pytest.mark.filterwarnings("error::classtally._support.errors.ClasstallyWarning")


def blobs(rows=ROWS, classes=4, seed=0):
    """Features and labels that a linear model learns in part, so that metrics are neither 0 nor 1."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, rows, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    return (1.5 * np.eye(classes, 6)[labels] + rng.normal(size=(rows, 6))).astype(np.float32), labels


def sentences():
    """Padded labels (12, 7), and logits (12, 7, 5) that get most of them right."""
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=(12, 7))
    logits = (2 * np.eye(5)[labels] + rng.normal(size=(12, 7, 5))).astype(np.float32)
    return np.where(np.arange(7) < rng.integers(3, 8, (12, 1)), labels, -100), logits


def case(kind):
    """Names, an accumulator, and the references' values for `sentences()` with a slice a sentence."""
    from scipy.special import softmax
    from seqeval.metrics import f1_score as entity_f1
    from sklearn.metrics import f1_score, log_loss, recall_score

    labels, logits = sentences()
    pairs = [(row[row >= 0], scores.argmax(1)[row >= 0]) for row, scores in zip(labels, logits, strict=True)]
    if kind == "spans":
        true, pred = ([[TAGS[tag] for tag in row] for row in side] for side in zip(*pairs, strict=True))
        values = [entity_f1(true, pred), *entity_f1(true, pred, average=None)]
        expected = dict(zip(["micro_f1", "f1[LOC]", "f1[PER]"], values, strict=True))
        return ["micro_f1", "f1[*]"], ct.Accumulator(TAGS, spans=True, ignore=-100), expected
    true, pred = map(np.concatenate, zip(*pairs, strict=True))
    recalls = zip(ANIMALS, recall_score(true, pred, average=None), strict=True)
    expected = {
        "f1[dog]": f1_score(true == 1, pred == 1),
        **{f"recall[{name}]": value for name, value in recalls},
        "macro_dice.group_mean": np.mean([f1_score(*pair, average="macro") for pair in pairs]),
        "perplexity": np.exp(log_loss(true, softmax(logits[labels >= 0].astype(float), 1))),
    }
    names = ["f1[dog]", "recall[*]", "macro_dice.group_mean", "perplexity"]
    return names, ct.Accumulator(dict(enumerate(ANIMALS)), ignore=-100, loss=True), expected


CASES = pytest.mark.parametrize("kind", ["tokens", "spans"])


def close_to(expected, prefix=""):
    return pytest.approx({prefix + name: value for name, value in expected.items()}, rel=1e-6)


def run(*arguments, cwd=None, **environment):
    """The output of a new interpreter, which must succeed. A hang ends it and its children."""
    defaults = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "PYTHONPATH": str(ROOT)}
    if os.environ.get("PYTHONPATH"):
        defaults["PYTHONPATH"] += os.pathsep + os.environ["PYTHONPATH"]
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | defaults | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=HANG_TIMEOUT)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 0, output + errors
    return output


def run_example(name, folder, **environment):
    """An example's output. It must leave its working folder empty."""
    work = folder / "work"
    work.mkdir()
    output = run(ROOT / "examples" / name, cwd=work, **environment)
    assert list(work.iterdir()) == []
    return output


def run_ranks(script, folder):
    """Each rank's report from a script that calls `launch`."""
    run(Path(__file__).parent / script, folder, cwd=folder)
    return [json.loads(path.read_text()) for path in sorted(folder.glob("rank*.json"))]


def launch(work, ranks):
    """Run `work(rank)` in gloo processes on loopback. They are forked, to import the framework only once."""
    import torch.distributed

    folder = Path(sys.argv[1])

    def main(rank):
        torch.distributed.init_process_group("gloo", f"file://{folder}/rendezvous", world_size=ranks, rank=rank)
        (folder / f"rank{rank}.json").write_text(json.dumps(work(rank)))
        torch.distributed.barrier()

    processes = [multiprocessing.get_context("fork").Process(target=main, args=(rank,)) for rank in range(ranks)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))


def counts(result):
    return {"n": result.n, "tp": result.tp.tolist(), "fp": result.fp.tolist(), "fn": result.fn.tolist()}


def expected_counts(true, pred):
    """`counts` by scikit-learn."""
    from sklearn.metrics import multilabel_confusion_matrix

    _, fp, fn, tp = multilabel_confusion_matrix(true, pred).reshape(-1, 4).T.tolist()
    return {"n": len(true), "tp": tp, "fp": fp, "fn": fn}


def private_names(value):
    """The private modules, classes and functions of classtally that a pickle of `value` names."""
    # This protocol spells each name whole, as "module name". Later ones build it on the stack.
    data = pickle.dumps(value, protocol=3)
    names = {argument for opcode, argument, _ in pickletools.genops(data) if opcode.name == "GLOBAL"}
    return {name for name in names if name.startswith("classtally") and ("._" in name or " _" in name)}
