"""The command in this process, which is a hundred times quicker. What needs a process of its own uses `command`."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

from classtally._cli.main import main


def call(*arguments, status=0, stdin=b""):
    """Run the command, check its status, and return its output and its messages."""
    with (
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        mock.patch.dict("os.environ", CLASSTALLY_DEBUG="1"),
        redirect_stdout(io.StringIO()) as output,
        redirect_stderr(io.StringIO()) as messages,
    ):
        found = main(list(map(str, arguments)))
    assert status in (found, None), messages.getvalue()
    return output.getvalue(), messages.getvalue()


def report(*arguments, **options):
    return json.loads(call(*arguments, "--format", "json", **options)[0])


def refusal(*arguments, **options):
    output, messages = call(*arguments, status=2, **options)
    assert not output
    return messages


def counts(summary):
    """{label: (tp, fp, fn)} for the classes of a report that have counts."""
    rows = ((row["label"], (row["tp"], row["fp"], row["fn"])) for row in summary["classes"])
    return {label: own for label, own in rows if any(own)}
