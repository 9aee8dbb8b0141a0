import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

import sagnac
from sagnac.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)


def test_every_command_in_the_docs_parses():
    text = "\n".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    commands = [shlex.split(part, comments=True) for part in re.findall(r"(?:^|&& )sagnac ([^&>\n]*)", text, re.M)]
    assert len(commands) > 20
    for name, *arguments in commands:
        get_command(app).commands[name].make_context(name, arguments)


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for file, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\((?!http)([^) ]+)\)", page.read_text("utf-8"))
        ):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings], anchor


def test_the_notebook_has_the_code_of_the_tutorial():
    cells = json.loads((ROOT / "docs/tutorial.ipynb").read_bytes())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert code == [block.strip() for block in blocks(ROOT / "docs/tutorial.md", "python")]


def test_the_reference_names_every_public_call():
    reference = (ROOT / "docs/python.md").read_text("utf-8")
    assert [name for name in sagnac.__all__ if not re.search(rf"[` ]{name}[(`]", reference)] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_the_citation_and_the_changelog_name_the_latest_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert re.findall(r"^version: (.*)", (ROOT / "CITATION.cff").read_text("utf-8"), re.M) == [version]
    assert re.findall(r"^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[0] == version
