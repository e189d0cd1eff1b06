"""The interface of the installed `cuvis`, from its source: it cannot be imported without the vendor's SDK."""

import ast
from enum import Enum
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from photopsy.sim.devices.signatures import signature_differences


def _hollow(function):
    """The same name and parameters, with nothing left that needs an import."""
    function.body, function.returns = [ast.Pass()], None
    function.decorator_list = [
        d for d in function.decorator_list if ast.unparse(d).endswith(("property", "setter"))
    ]
    for argument in (node for node in ast.walk(function.args) if isinstance(node, ast.arg)):
        argument.annotation = None
    function.args.defaults = [ast.Constant(None) for _ in function.args.defaults]
    function.args.kw_defaults = [default and ast.Constant(None) for default in function.args.kw_defaults]
    return function


@cache
def real():
    """Every class and function of the package by name, and the names that it exports as `__all__`."""
    spec = find_spec("cuvis") or pytest.skip("cuvis is not installed")
    names = {"Enum": Enum}
    for path in Path(spec.origin).parent.glob("*.py"):
        nodes = ast.parse(path.read_text("utf-8")).body
        if path.name == "__init__.py":
            imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
            names["__all__"] = {
                name for node in imports for name in (node.module, *(a.name for a in node.names))
            }
        for node in nodes:
            if isinstance(node, ast.ClassDef) and [ast.unparse(base) for base in node.bases] != ["Enum"]:
                node.bases, node.decorator_list = [], []
                node.body = [_hollow(part) for part in node.body if isinstance(part, ast.FunctionDef)] or [
                    ast.Pass()
                ]
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                exec(ast.unparse(_hollow(node) if isinstance(node, ast.FunctionDef) else node), names)
    return names


def differences(stand_in):
    return signature_differences(stand_in, real()[stand_in.__name__])
