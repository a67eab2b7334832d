"""The examples in the docs and in the public models' docstrings run as they are written."""

import doctest
import re
import sys
from pathlib import Path

import pytest

from roadwatch import models

ROOT = Path(__file__).parents[1]
# A Python block, and the plain block straight after it that shows what it prints.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
NEEDS_THE_READERS_VARIABLES = ["Webhook(secret)"]


def examples():
    for page in sorted((ROOT / "docs").glob("*.md")):
        for number, (code, printed) in enumerate(EXAMPLE.findall(page.read_text(encoding="utf-8")), start=1):
            if not any(fragment in code for fragment in NEEDS_THE_READERS_VARIABLES):
                yield pytest.param(code, printed, id=f"{page.stem}-{number}")


def test_the_examples_are_found():
    assert {"mining-1", "studies-1"} <= {example.id for example in examples()}


@pytest.mark.parametrize(("code", "printed"), list(examples()))
def test_an_example_in_the_docs_runs(code, printed, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    exec(code, names)
    for name, function in list(names.items()):
        if name.startswith("test_"):
            function()
    if printed:
        assert capsys.readouterr().out == printed


@pytest.mark.parametrize("name", models.__all__)
def test_each_public_model_has_an_example_that_holds(name):
    model = getattr(models, name)
    example = doctest.DocTestParser().get_doctest(model.__doc__, vars(sys.modules[model.__module__]), name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
