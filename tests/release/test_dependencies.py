import ast
import importlib.metadata
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = [Requirement(line) for line in PROJECT["dependencies"] + EXTRAS["dicom"] + EXTRAS["workspaces"]]
IMPORTED_BY_TRANSFORMERS = {"protobuf", "sentencepiece", "torchvision"}


def imported_modules():
    for file in (CHECKOUT / "adacbm").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_what_is_declared_is_what_is_imported():
    modules = {name.partition(".")[0] for name in imported_modules()} - {"adacbm", *sys.stdlib_module_names}
    providers = importlib.metadata.packages_distributions()
    imported = {canonicalize_name(providers[module][0]) for module in modules}
    assert imported | IMPORTED_BY_TRANSFORMERS == {canonicalize_name(one.name) for one in FOR_USERS}


def test_each_has_a_lower_bound_and_a_version_for_ci_within_it():
    lines = (CHECKOUT / "constraints.txt").read_text("utf-8").splitlines()
    pinned = dict(line.split("==") for line in lines if not line.startswith("#"))
    for one in FOR_USERS:
        assert [rule.operator for rule in one.specifier] == [">="], one
        assert pinned[canonicalize_name(one.name)] in one.specifier, one
    assert {canonicalize_name(Requirement(line).name) for line in EXTRAS["dev"]} - pinned.keys() == {"adacbm"}
