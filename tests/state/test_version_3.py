"""What release 0.3.0 saved opens whole."""

import json
import pickle
import pickletools

import pytest

import classtally as ct
from classtally._state import container
from tests.state.test_format import FIXTURES, assert_saved_alike
from tests.state.version_3 import OBJECTS, STATES

pytestmark = pytest.mark.filterwarnings("ignore::classtally.ClasstallyWarning")


@pytest.mark.parametrize("name", STATES)
def test_files_pickles_and_state_dicts_open_whole(name):
    (recipe, read, value), path = STATES[name], FIXTURES / "v3" / name
    restored = recipe()
    restored.load_state_dict(json.loads(path.with_suffix(".json").read_text()))
    assert container.unpack(path.with_suffix(".tally").read_bytes(), name)[0]["version"] == 3
    for loaded in (
        ct.load(path.with_suffix(".tally")),
        pickle.loads(path.with_suffix(".pickle").read_bytes()),
        restored,
    ):
        assert read(loaded.result()) == pytest.approx(value, rel=1e-12)
        assert_saved_alike(loaded, recipe())


@pytest.mark.parametrize("name", OBJECTS)
def test_pickled_objects_open_and_name_nothing_private(name):
    recipe, read, value = OBJECTS[name]
    for data in ((FIXTURES / "v3" / f"{name}.pickle").read_bytes(), pickle.dumps(recipe())):
        assert read(pickle.loads(data)) == pytest.approx(value, rel=1e-12)
        assert not [text for _, text, _ in pickletools.genops(data) if str(text).startswith("classtally._")]


@pytest.mark.parametrize(
    ("name", "value"), [("values", float("nan")), ("values", 7.0), ("series", 9), ("sizes", 3)], ids=str
)
def test_impossible_scores_are_refused(name, value):
    header, arrays = container.unpack(STATES["exact"][0]().to_bytes(), "")
    edited = arrays[f"0/scores.{name}"] = arrays[f"0/scores.{name}"].copy()
    edited.flat[0] = value
    with pytest.raises(ct.ClasstallyError, match="not a valid classtally state"):
        ct.from_bytes(container.pack(header, arrays))
