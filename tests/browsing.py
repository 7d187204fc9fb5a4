"""Headless Chromium, and a JupyterLab of the tests' own on this machine."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PATIENCE = 180  # Seconds, after which a wait counts as a hang.
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@contextmanager
def chromium():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("needs Chromium on the path")
    api.expect.set_options(timeout=1000 * PATIENCE)
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield browser
        browser.close()


class Lab:
    """Serves `folder`, with no settings but its own. `outside` lists what its pages asked of any other address."""

    def __init__(self, browser, folder, url, token):
        self.browser = browser
        self.folder = folder
        self.url = url
        self.token = token
        self.outside = []

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def run(self, *cells):
        """The page of a new notebook, once these cells have been sent to its kernel."""
        import nbformat

        name = secrets.token_hex(4)
        kernel = {"kernelspec": {"name": "python3", "display_name": "python3"}}
        notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)], metadata=kernel)
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        page = self.browser.new_page(viewport={"width": 1150, "height": 1500})
        page.set_default_timeout(1000 * PATIENCE)
        page.route(lambda url: not url.startswith(self.url), self._refuse)
        page.goto(f"{self.url}lab/workspaces/{name}/tree/{name}.ipynb?token={self.token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        page.evaluate("jupyterapp.shell.collapseLeft()")
        command(page, "notebook:run-all-cells")
        return page


def command(page, name, **arguments):
    page.evaluate("([name, given]) => { jupyterapp.commands.execute(name, given) }", [name, arguments])


@contextmanager
def jupyterlab(browser, folder):
    pytest.importorskip("jupyterlab", reason="needs JupyterLab")
    token = secrets.token_hex(16)
    homes = {f"JUPYTER_{name}_DIR": str(folder / f".{name}") for name in ("CONFIG", "DATA", "RUNTIME")}
    options = [
        *("--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1", "--port=0"),
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | homes | {"PYTHONPATH": str(ROOT), "JUPYTER_TOKEN": token}
    settings = folder / ".CONFIG/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    with open(folder / ".log", "w") as log:
        program = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(program, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        for _ in range(5 * PATIENCE):
            if server.poll() is not None or "is running at" in (folder / ".log").read_text():
                break
            time.sleep(0.2)
        records = [*folder.glob(".RUNTIME/jpserver-*.json")]
        assert records, (folder / ".log").read_text()
        yield Lab(browser, folder, json.loads(records[0].read_text())["url"], token)
    finally:
        server.terminate()
        server.wait(PATIENCE)
