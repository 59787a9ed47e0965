"""Each page's ```python blocks run in order, in an empty folder. Its ```py blocks need outside files."""

import inspect
import re
from pathlib import Path

import pytest
from effort import train_eagerly

import tfstvae as tv
from tfstvae.models.neural import NeuralForecaster

pytestmark = pytest.mark.usefixtures("unoptimised_graphs")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    fit = NeuralForecaster.fit
    brief = {"epochs": 1, "steps_per_epoch": 2}
    monkeypatch.setattr(NeuralForecaster, "fit", lambda *args, **given: fit(*args, **given | brief))
    train_eagerly(monkeypatch.setattr)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for code in examples(page):
        exec(compile(code, page.name, "exec"), namespace)


def public_functions(thing):
    if inspect.isfunction(thing):
        yield thing
    elif inspect.isclass(thing) or inspect.ismodule(thing):
        for name in getattr(thing, "__all__", vars(thing)):
            member = getattr(thing, name, None)
            home = member.__name__ if inspect.ismodule(member) else getattr(member, "__module__", None) or ""
            if not name.startswith("_") and home.startswith("tfstvae."):
                yield from public_functions(member)


def test_a_notebook_can_show_each_public_signature():
    """`inspect.signature` evaluates annotations, and fails on a name that only a type checker imports."""
    signatures = {function.__qualname__: inspect.signature(function) for function in public_functions(tv)}
    assert {"read", "Forecast.plot", "plot_roc", "Client.forecast"} <= set(signatures)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
