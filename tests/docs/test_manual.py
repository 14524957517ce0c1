"""The examples in the manual run, and its links, tables and figures are current."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import bagboost

ROOT = Path(__file__).parents[2]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGE_MARKS = {
    "llm.md": [pytest.mark.requires_torch, pytest.mark.requires_download],
    "neural.md": [pytest.mark.requires_torch],
}
PAGES_WITH_EXAMPLES = [
    pytest.param(page, id=page.name, marks=PAGE_MARKS.get(page.name, []))
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    if PYTHON_BLOCK.search(page.read_text())
]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES)
def test_page_examples_run(page):
    source = "\n".join(PYTHON_BLOCK.findall(page.read_text()))
    if page.name == "CONTRIBUTING.md":  # its examples add to the registries of the process
        subprocess.run([sys.executable, "-c", source], check=True)
    else:
        exec(compile(source, str(page), "exec"), {"__name__": "__main__"})


def test_relative_links_resolve():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize("page_name", ["CONTRIBUTING.md", "docs/architecture.md", "docs/model-format.md"])
def test_mentioned_source_paths_exist(page_name):
    paths = re.findall(r"`((?:\w+/)+(?:\w+\.py)?)`", (ROOT / page_name).read_text())
    assert paths
    directories = (ROOT, ROOT / "src" / "bagboost")
    assert [path for path in paths if not any((directory / path).exists() for directory in directories)] == []


def test_migration_table_lists_existing_parameters():
    table = (ROOT / "docs/migrating.md").read_text().partition("### Where meanings differ")[0]
    parameter_names = set(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE))
    assert parameter_names
    assert parameter_names <= bagboost.GradientBoostingClassifier().get_params().keys()


@pytest.mark.slow
def test_figure_script_draws_all_committed_figures():
    script = runpy.run_path(str(ROOT / "docs/scripts/figures.py"))
    del script["TABLES"][2:]
    script["draw_all"](Path())
    committed_names = {path.name for path in ROOT.glob("docs/figures/*.png")}
    assert {path.name for path in Path().glob("*.png")} == committed_names
