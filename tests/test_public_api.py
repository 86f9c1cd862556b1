"""Every public name, argument and flag is kept for good. Add to public_api.txt; never take from it."""

import ast
import inspect
from pathlib import Path

import classtally as ct
from classtally._cli.arguments import make_parser

PINNED = Path(__file__).with_name("public_api.txt")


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
        yield name if name in ("ClasstallyError", "Result") else f"{name}{signature(value)}"
        if inspect.isclass(value) and name != "ClasstallyError":
            yield from members(value)
    comparison = ct.Comparison().update([0, 1], [0, 0], [0, 1], counts=[20, 20]).result()
    yield from members(type(comparison))
    sliced = [ct.Accumulator(confusion=True).update([0, 1], [0, side], groups=["a", "b"]) for side in (0, 1)]
    yield from members(type(diff := ct.diff(*sliced)))
    yield f"{type(effect := diff.explain()[0]).__name__} has {', '.join(effect._fields)}"
    r, scored = comparison.a, ct.Accumulator(bins=2).update_proba([0], [0.5]).result()
    returned = [r.pooled(), r.top_confusions()[0], r.interval("accuracy"), scored.curve("roc")]
    for record in [*returned, comparison.difference("accuracy"), comparison.mcnemar(), comparison.gains()[0]]:
        yield f"{type(record).__name__} has {', '.join(record._fields)}"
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
