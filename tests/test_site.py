"""The site's pages: their numbers, their links, their places in the sidebar, and what nbdev cannot render."""

import ast
import json
import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).parent.parent
NBS = ROOT / "nbs"
PAGES = sorted(path for path in NBS.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)


def markdown(path):
    """A page's prose, with any that its cells printed."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return text
    cells = json.loads(text)["cells"]
    printed = [output.get("data", {}).get("text/markdown", "") for cell in cells for output in cell.get("outputs", [])]
    return "\n\n".join(map("".join, [cell["source"] for cell in cells if cell["cell_type"] == "markdown"] + printed))


def relative_links(text):
    prose = re.sub(r"```.*?```|`[^`\n]*`|\$\$.*?\$\$", "", text, flags=re.DOTALL)
    targets = re.findall(r"""(?:\]\(|\b(?:href|src)=["'])([^\s)"'#]+)""", prose)
    return [unquote(target) for target in targets if not re.match(r"[a-z]+:", target)]


def test_links_are_found_in_prose_and_not_in_code():
    text = (
        '[a](a.ipynb#part) ![b](../b.png "B") <a href="c.md"> [d](https://d.org) [e](#e) `f[0](x)`\n```\ng[0](y)\n```'
    )
    assert relative_links(text) == ["a.ipynb", "../b.png", "c.md"]


def test_every_relative_link_has_a_target():
    links = [(page, link) for page in [*PAGES, ROOT / "README.md"] for link in relative_links(markdown(page))]
    broken = [f"{page.relative_to(ROOT)} -> {link}" for page, link in links if not (page.parent / link).exists()]
    assert links and not broken, "\n".join(broken)


@pytest.mark.parametrize("part", [slice(2), slice(3, None)], ids=["numbers", "names"])
def test_notebooks_in_a_folder_are_distinct(part):
    """The site drops the number, so two notebooks of one name would share an address."""
    numbered = [page.relative_to(NBS) for page in PAGES if page.parent != NBS]
    assert not [str(page) for page in numbered if not re.match(r"\d\d_", page.name)]
    counts = Counter((page.parent, page.name[part]) for page in numbered)
    assert not [str(page) for page in numbered if counts[page.parent, page.name[part]] > 1]


def test_every_page_is_in_the_sidebar_once():
    """The globs become regular expressions, since Python's own have no `!(...)`."""
    globs = re.findall(r'^ *(?:- auto:|contents:|-) "?([^\s"]+)"?$', (NBS / "sidebar.yml").read_text(), re.MULTILINE)
    patterns = [re.sub(r"!\((.*)\)", r"(?!\1)*", glob.replace(".", r"\.")).replace("*", "[^/]*") for glob in globs]
    names = [page.relative_to(NBS).as_posix() for page in PAGES]
    matches = [(pattern, name) for pattern in patterns for name in names if re.fullmatch(pattern, name)]
    assert sorted(name for _, name in matches) == sorted(names)
    assert {pattern for pattern, _ in matches} == set(patterns)


def code_cells(page):
    cells = json.loads(page.read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) if cell["cell_type"] == "code" else "" for cell in cells]


def test_no_page_ends_with_shown_source():
    """nbdev looks at the cell after each `#| exports`, and fails if there is none. It adds one after a public `def`."""
    ends = {page.name: code_cells(page)[-1] for page in PAGES}
    bare = [name for name, code in ends.items() if not re.search(r"^(def|class) [^_]", code, re.MULTILINE)]
    assert not [name for name in bare if ends[name].startswith("#| exports")]


def test_no_exported_cell_is_empty():
    """Quarto cannot read one."""
    assert not [page.name for page in PAGES for code in code_cells(page) if re.fullmatch(r"#\| export\w*\s*", code)]


def test_a_cell_that_imports_needs_no_earlier_example():
    """To render a module's page, nbdev runs the cells that export or import, and leaves out the others."""
    stranded = []
    for page in (page for page in PAGES if NBS / "api" in page.parents):
        left_out, known = set(), set()
        for code in (code for code in code_cells(page) if "#| eval: false" not in code):
            nodes = list(ast.walk(ast.parse(re.sub(r"(?m)^%.*", "", code))))
            names = [node for node in nodes if isinstance(node, ast.Name)]
            made = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            made |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
            if "#| export" in code:
                known |= made
            elif any(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes):
                known |= made
                stranded += [f"{page.name}: {name}" for name in {name.id for name in names} & left_out - known]
            else:
                left_out |= made
    assert not stranded, "Move the imports to a cell of their own:\n" + "\n".join(stranded)
