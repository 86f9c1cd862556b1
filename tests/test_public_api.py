"""Every public name, argument and flag is kept for good. Add to public_api.txt; never take from it."""

import ast
import doctest
import inspect
from pathlib import Path
from typing import Any

import pytest

import classtally as ct
from classtally._cli.arguments import make_parser

PINNED = Path(__file__).with_name("public_api.txt")
NOT_MADE_BY_USERS = (
    "ClasstallyError",
    "ClasstallyWarning",
    "ComparisonResult",
    "Diff",
    "Findings",
    "Leaderboard",
    "Result",
)


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"])


def members(kind):
    for name in dir(kind):
        if not name.startswith("_") or name in ("__add__", "__radd__"):
            member = getattr(kind, name)
            yield f"{kind.__name__}.{name}{signature(member) if callable(member) else ''}"


def library():
    for name in ct.__all__:
        value = getattr(ct, name)
        if hasattr(value, "_fields"):
            yield f"{name} has {', '.join(value._fields)}"
            continue
        yield name if name in NOT_MADE_BY_USERS else f"{name}{signature(value)}"
        if inspect.isclass(value) and not issubclass(value, Exception):
            yield from members(value)
    comparison = ct.Comparison().update([0, 1], [0, 0], [0, 1], counts=[20, 20]).result()
    r = comparison.a
    for name, result in (("Result", r), ("ComparisonResult", comparison)):
        yield f"{name}.to_dict has {', '.join(result.to_dict())}"


def integrations():
    """Read from the source, so that no framework has to be installed."""
    for path in sorted(Path(ct.__file__).with_name("integrations").glob("[a-z]*.py")):
        body = ast.parse(path.read_text(encoding="utf-8")).body
        (public,) = (ast.literal_eval(node.value) for node in body if ast.unparse(node).startswith("__all__"))
        for node in {
            node.name: node for node in body if getattr(node, "name", None) in public
        }.values():  # no overloads
            function = next((child for child in node.body if getattr(child, "name", None) == "__init__"), node)
            for argument in (argument for argument in ast.walk(function.args) if isinstance(argument, ast.arg)):
                argument.annotation = None
            yield f"integrations.{path.stem}.{node.name}({ast.unparse(function.args).removeprefix('self, ')})"


def flags():
    (commands,) = (action.choices for action in make_parser()._actions if action.dest == "command")
    for name, parser in commands.items():
        yield from (f"classtally {name} {flag}" for action in parser._actions for flag in action.option_strings)


def test_the_public_surface_is_the_pinned_one():
    assert [*library(), *integrations(), *flags()] == PINNED.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("name", ct.__all__)
def test_the_examples_in_a_public_docstring_run(name):
    """Doctest finds an object through its module, and these have the package's name in place of their own."""
    runner = doctest.DocTestRunner()
    for examples in doctest.DocTestFinder().find(getattr(ct, name), name, module=False, globs={}):
        runner.run(examples)
    assert not runner.failures


def test_no_public_call_is_typed_as_returning_anything():
    """But for those that return the objects of optional packages."""
    calls = [getattr(ct, name) for name in ct.__all__]
    calls += [member for kind in calls if inspect.isclass(kind) for _, member in inspect.getmembers(kind, callable)]
    public = [call for call in calls if inspect.isfunction(call) and not call.__name__.startswith("_")]
    untyped = {call.__name__ for call in public if inspect.signature(call).return_annotation is Any}
    assert untyped == {"plot", "to_pandas"}
