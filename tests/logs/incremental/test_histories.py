"""Whatever happens to a log, between rounds or in the middle of one, each row counts once or its loss is reported."""

import pytest

from tests.logs.incremental.histories import EVENTS, History, inject_everywhere

MODES = pytest.mark.parametrize("is_watching", [False, True], ids=["update", "watch"])


@MODES
@pytest.mark.parametrize("seed", [*range(12), 50])
def test_a_seeded_history(tmp_path, seed, is_watching):
    history = History(tmp_path, seed, is_watching)
    history.play(10, EVENTS if seed % 2 else [event for event in EVENTS if event != "delete"])
    history.check()


@MODES
@pytest.mark.parametrize("event", EVENTS)
def test_an_event_before_each_file_operation_of_a_round(tmp_path, event, is_watching):
    seed = 2 * EVENTS.index(event) + is_watching
    assert inject_everywhere(tmp_path, seed, is_watching, event, steps=0) > 20
