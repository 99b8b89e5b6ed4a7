"""A notebook's parameters, checked: papermill guesses types and only warns about unknown names."""

import ast
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from facegraph.errors import FaceGraphError

COMMON: dict[str, Any] = dict(profile="demo", data="", out="", cache="", seed=0, device="auto")
INJECTED = "# Parameters\n"  # how papermill starts the cell that holds its overrides


def assignments(cell: str) -> dict[str, Any]:
    """The names and values of a cell made only of `name = literal` lines; else nothing."""
    try:
        lines: list[Any] = ast.parse(cell).body
        return {line.targets[0].id: ast.literal_eval(line.value) for line in lines}
    except (SyntaxError, ValueError, AttributeError):
        return {}


def checked(name: str, value: Any, like: Any) -> Any:
    """`value`, if it is of the same kind as `like`. A whole number may stand for a fraction."""
    if like is None or type(value) is type(like) or (type(like), type(value)) == (float, int):
        if isinstance(like, list) and like:
            return [checked(f"each item of {name}", item, like[0]) for item in value]
        return value
    kind, remedy = {
        str: ("text", "pass text and paths with papermill's -r"),
        bool: ("True or False", "write it with a capital"),
        list: ("a list", "pass lists with papermill's -y"),
        int: ("a whole number", "pass numbers with papermill's -p"),
    }.get(type(like), ("a number", "pass numbers with papermill's -p"))
    raise FaceGraphError(f"{name} must be {kind}, not {value!r}: {remedy}")


def read(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters in effect in a notebook, given its `globals()`.

    The parameters cell is the latest one that sets `profile`, and its values give the types.
    Outside a notebook there is no such cell, and the mapping itself is the parameters.
    """
    if "In" not in namespace:
        return dict(namespace)
    declared: dict[str, Any] = {}
    injected: dict[str, Any] = {}
    for cell in namespace["In"]:
        if cell.startswith(INJECTED):
            injected = assignments(cell)
        elif "profile" in (names := assignments(cell)):
            declared, injected = names, {}
    if not declared:
        raise FaceGraphError("run the parameters cell first, with only `name = value` lines in it")
    for name in sorted(injected.keys() - declared.keys()):
        known = get_close_matches(name, declared) or declared
        raise FaceGraphError(f"no parameter {name!r} in this notebook: use {' or '.join(known)}")
    values = {name: namespace[name] for name in declared}
    for name, value in values.items():  # a reader may well put a Path where the cell has text
        if hasattr(value, "__fspath__"):
            values[name] = str(value)
    return {name: checked(name, values[name], like) for name, like in declared.items()}
