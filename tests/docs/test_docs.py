"""The docs' examples work, their links lead somewhere, and the list of settings is current."""

import re
import runpy

import pytest
from support import ROOT

import poet

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    found = [(page, text) for page in PAGES for text in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)]
    return [pytest.param(text, id=f"{page.stem} {i}") for i, (page, text) in enumerate(found)]


def test_settings_page_is_current():
    assert (
        runpy.run_path(str(ROOT / "docs/write_settings.py"))["format_page"]() == (ROOT / "docs/settings.md").read_text()
    )


@pytest.mark.parametrize("text", examples("python"))
def test_python_examples_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(text, {})


@pytest.mark.parametrize("text", examples("yaml"))
def test_yaml_examples_are_read(text, tmp_path):
    (tmp_path / "example.yaml").write_text(text)
    (tmp_path / "my_parts.py").touch()
    (poet.genome if text.startswith(("name:", "body:")) else poet.check)(tmp_path / "example.yaml")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", target.read_text(), re.M)
            ]
