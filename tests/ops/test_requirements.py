import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.conftest import ROOT

DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_the_agents_requirements_have_the_projects_bounds():
    lines = (ROOT / "deploy/agent/requirements.txt").read_text().splitlines()
    assert {line for line in lines if not line.startswith("#")} <= set(DEPENDENCIES)


def test_every_imported_library_is_declared():
    nodes = [node for file in (ROOT / "roadwatch").rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    libraries = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"roadwatch"}
    declared, providers = set(map(name_of, DEPENDENCIES)), packages_distributions()
    assert [library for library in libraries if declared.isdisjoint(map(name_of, providers[library]))] == []
