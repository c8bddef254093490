import re
import subprocess
import sys

import pytest
from project import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def list_anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    broken_links, prose = [], re.sub(r"`[^`\n]+`", "", page.read_text("utf-8"))
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{name}#{anchor}")
    assert broken_links == []


def test_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_generated_reference_is_current():
    command = [sys.executable, ROOT / "docs/generate_reference.py", "--check"]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr


def test_rule_reference_lists_every_rule():
    definitions = "".join(path.read_text("utf-8") for path in ROOT.glob("rules/*.smk"))
    reference = (ROOT / "docs/rules.md").read_text("utf-8")
    expected_names = set(re.findall(r"(?m)^rule (\w+):", definitions))
    assert set(re.findall(r"(?m)^\| `(\w+)` \|", reference)) == expected_names
