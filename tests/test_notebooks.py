"""The form of the notebooks that the package is exported from."""

import ast
import json
import re
from collections import defaultdict
from pathlib import Path

import pytest

API = Path(__file__).parent.parent / "nbs/api"
NOTEBOOKS = sorted(path for path in API.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
MOST_LINES = 65  # About one screen.
# These share their words. The paper, the kernels and the benchmarks are read on their own.
CORE = "runtime stats scm table order learn experiments effects explain show estimator".split()


def only_sets_up(source):
    """Whether a code cell has directives, imports and lists of names, and nothing else."""
    lines = re.sub(r"(?s)(import |_all_ = )[(\[].*?[)\]]", r"\1", source).splitlines()
    return all(re.match(r"#\||import |from |_all_ |$", line) for line in lines)


def cells_of(path):
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(path.read_bytes())["cells"]]
    return [(kind, source) for kind, source in cells if kind == "markdown" or not only_sets_up(source)]


def is_exported(source):
    return bool(re.match(r"(#\|.*\n)*#\| export", source))


def definitions(source):
    """The functions and classes that a cell exports."""
    body = ast.parse(source).body if is_exported(source) else []
    return [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def is_check(kind, source):
    return kind == "code" and not is_exported(source) and re.search(r"assert|raises|warns|test_|check_", source)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.relative_to(API).as_posix())
def test_a_cell_is_short_with_its_idea_above_and_a_check_below(path):
    cells = cells_of(path)
    for place, (_, source) in enumerate(cells):
        if names := definitions(source):
            kind, above = cells[place - 1]
            assert source.count("\n") <= MOST_LINES, f"The cell of {names} is too long."
            assert kind == "markdown" and re.search(r"(?m)^[^#>\n]", above), f"{names} has no idea above it."
            assert any(is_check(*cell) for cell in cells[place:]), f"{names} has no check below it."


def test_a_name_has_one_meaning():
    homes = defaultdict(set)
    for path in NOTEBOOKS:
        for _, source in cells_of(path) if path.parent.name in CORE else []:
            constants = re.findall(r"(?m)^([A-Z]\w*) = ", source) if is_exported(source) else []
            for name in definitions(source) + constants:
                homes[name].add(f"{path.parent.name}/{path.stem}")
    assert {name: paths for name, paths in homes.items() if len(paths) > 1 and not name.startswith("_")} == {}
