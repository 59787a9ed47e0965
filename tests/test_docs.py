"""Each page's ```python blocks run in order, in an empty folder. Its ```py blocks need outside files."""

import re
from pathlib import Path

import pytest

from tfstvae.models.neural import NeuralForecaster

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    fit = NeuralForecaster.fit
    brief = {"epochs": 1, "steps_per_epoch": 2}
    monkeypatch.setattr(NeuralForecaster, "fit", lambda *args, **given: fit(*args, **given | brief))
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for code in examples(page):
        exec(compile(code, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
