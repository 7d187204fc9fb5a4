"""The site's pages: their numbers, their links and their places in the sidebar."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
NBS = ROOT / "nbs"
PAGES = sorted(path for path in NBS.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)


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
