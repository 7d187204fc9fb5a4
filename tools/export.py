"""Make the package and the README from the notebooks. With --check, only report whether they are up to date."""

import base64
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parent.parent
PICTURE = "nbs/images/readme.png"
WIDGET = "application/vnd.jupyter.widget-view+json"


def write_readme(root: Path) -> None:
    """nbdev's own `nbdev_readme` needs Quarto, which the tests should not."""
    blocks = []
    for cell in nbformat.read(root / "nbs/index.ipynb", 4).cells:
        if cell.cell_type == "markdown":
            blocks.append(re.sub(r"\]\((?!https?:|#)", "](nbs/", cell.source))
        elif not cell.source.startswith("#|"):  # Cells with a directive hide their code on the site too.
            blocks.append(f"```python\n{cell.source}\n```")
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if "image/png" in data:
                (root / PICTURE).parent.mkdir(exist_ok=True)
                (root / PICTURE).write_bytes(base64.b64decode(data["image/png"]))
                blocks.append(f"![A causal graph learned by FiP]({PICTURE})")
            elif "text/markdown" in data:
                blocks.append(data["text/markdown"])
            else:
                blocks.append(f"```\n{(output.get('text') or data['text/plain']).rstrip()}\n```")
    notice = "<!-- Made from nbs/index.ipynb by `make export`. Edit that notebook instead. -->"
    (root / "README.md").write_text("\n\n".join([notice, *blocks]) + "\n", encoding="utf-8")


def drop_widgets(root: Path) -> None:
    """A saved widget is dead, and would make the site load scripts from elsewhere. The explorer's picture stays."""
    for path in (root / "nbs").rglob("*.ipynb"):
        if f'"{WIDGET}": {{' in path.read_text(encoding="utf-8"):
            notebook = nbformat.read(path, 4)
            for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
                cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
            nbformat.write(notebook, path)


def export(root: Path) -> None:
    """nbdev leaves the module of a deleted notebook behind, so every module is removed first."""
    for module in (root / "fip_nb").rglob("*.py"):
        module.unlink()
    drop_widgets(root)
    for command in ("nbdev_clean", "nbdev_export"):
        subprocess.run(
            [Path(sys.executable).with_name(command)], cwd=root, env=os.environ | {"PYTHONUTF8": "1"}, check=True
        )
    write_readme(root)


def products(root: Path) -> dict[str, bytes]:
    """The files' contents, whichever line endings the system and git gave them."""
    paths = [*(root / "fip_nb").rglob("*.py"), root / "README.md", root / PICTURE]
    return {os.path.relpath(path, root): path.read_bytes().replace(b"\r\n", b"\n") for path in paths}


def check() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "nbs", Path(folder, "nbs"))
        shutil.copy(ROOT / "settings.ini", folder)
        export(Path(folder))
        stale = sorted({name for name, _ in products(Path(folder)).items() ^ products(ROOT).items()})
    if stale:
        sys.exit(f"These files do not match the notebooks. Run `make export`: {', '.join(stale)}")
    print("The package and the README match the notebooks.")


if __name__ == "__main__":
    check() if "--check" in sys.argv else export(ROOT)
