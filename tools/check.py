"""Run the project's checks with this Python, on any system: `python tools/check.py [STEP ...]`."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KERNEL_TESTS = [f"tests/test_{name}.py" for name in ("attention", "parents", "kernel", "kernel_refusals")]
KERNEL_NOTEBOOKS = [
    f"api/attention/*_{name}"
    for name in ("tiles", "forward", "backward", "launch", "op", "resources", "parents_kernel", "launcher")
]
BIOME = "@biomejs/biome@2.2.4"
WORKERS = 2  # Each has one thread, and its own copy of torch in memory.
MOST_WORKERS = 14  # With pytest-xdist, the tests on a card compile their kernels side by side.


def succeeds(*command: str | Path, **environment: str) -> bool:
    """Run a command in the checkout. Windows needs telling that the files are in UTF-8."""
    variables = os.environ | {"PYTHONUTF8": "1"} | environment
    return subprocess.run(command, cwd=ROOT, env=variables).returncode == 0


def python(*arguments: str) -> bool:
    return succeeds(sys.executable, *arguments)


def pytest(marks: str, *files: str, workers: int = WORKERS) -> bool:
    """A file's tests stay in one worker, since they share fitted models."""
    options = ["-q", "-m", marks, "-n", str(workers), "--dist", "loadfile"]
    return succeeds(sys.executable, "-m", "pytest", *options, *files, OMP_NUM_THREADS="1")


def notebooks(folder: str, need_triton: list[str], *options: str, skip: str = "^[_.]") -> bool:
    from fip_nb.attention.backends import triton_refusal

    if need_triton and (reason := triton_refusal()):
        skipped = [path for pattern in need_triton for path in (ROOT / folder).glob(f"{pattern}.ipynb")]
        print(f"Skipping {', '.join(path.name for path in skipped)}: {reason}.", flush=True)
        skip = "|".join([skip, *(f"^{path.name}$" for path in skipped)])
    options += ("--skip_file_re", skip)
    command = [Path(sys.executable).with_name("nbdev_test"), "--n_workers", str(WORKERS), "--do_print"]
    # Workers are reused from notebook to notebook, so Triton's interpreter must be on before any of them imports it.
    return succeeds(*command, "--path", folder, *options, OMP_NUM_THREADS="1", TRITON_INTERPRET="1")


def lint() -> bool:
    commands = ["ruff check .", "ruff format --check nbs tests tools setup.py", "mypy"]
    return all(python("-m", *command.split()) for command in commands)


def scripts() -> bool:
    """Lint the explorer's JavaScript."""
    if not (npx := shutil.which("npx")):
        print("Skipping the JavaScript: its linter needs Node.js.")
        return True
    return succeeds(npx, "--yes", BIOME, "lint", "--error-on-warnings", *ROOT.glob("fip_nb/show/assets/*.js"))


def gpu() -> bool:
    """Each part is done once for each state of the code. One that fails does not stop the others."""
    sources = sorted([*ROOT.glob("fip_nb/**/*.py"), *ROOT.glob("tests/*.py")])
    folder = ROOT / "runs" / f"gpu-{hashlib.sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    workers = ["-n", str(min(MOST_WORKERS, os.cpu_count() or 1))] if find_spec("xdist") else []
    tests = ["pytest", "-q", "-m", "not slow", *workers, *KERNEL_TESTS, "tests/test_cuda.py"]
    parts = {
        "tests": lambda: succeeds(sys.executable, "-m", *tests, OMP_NUM_THREADS="1"),
        "kernel": lambda: python("-m", "fip_nb.benchmarks.kernel", "--out", str(folder), *precisions()),
        "fits": lambda: python("-m", "fip_nb.benchmarks.devices", "--out", str(folder)),
    }
    for name, part in parts.items():
        start = time.monotonic()
        if not (folder / name).exists() and part():
            (folder / name).touch()
            for result in folder.glob(f"{name}_*.json"):
                shutil.copy(result, ROOT / "nbs/benchmarks/results")
        print(
            f"{name}: {'done' if (folder / name).exists() else 'FAILED'}, {time.monotonic() - start:.0f} s", flush=True
        )
    return all((folder / name).exists() for name in parts)


def precisions() -> list[str]:
    """No fit uses TF32 by default, and its peers would take another minute to compile."""
    import torch

    is_recent = torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 0)
    return ["--precisions", "bf16", "fp32"] if is_recent else []


STEPS = {
    "lint": lint,
    "scripts": scripts,
    "export": lambda: python("tools/export.py", "--check"),
    # The pages of nbs/learn are skipped by name, since a pattern for their folder would match nbs/api/learn too.
    "notebooks": lambda: notebooks(
        "nbs", KERNEL_NOTEBOOKS, "--skip_folder_re", "^([_.]|tutorials)", skip="^[_.]|_annotated_"
    ),
    "tests": lambda: pytest("not slow"),
    "tutorials": lambda: notebooks("nbs/learn", ["*_kernel"]) and notebooks("nbs/tutorials", []),
    "slow": lambda: pytest("slow", workers=0),  # Some start processes of their own, or drive a browser.
    "kernel": lambda: pytest("not slow", *KERNEL_TESTS, "tests/test_kernel_compiles.py"),
    "gpu": gpu,
}

if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=["lint", "export", "notebooks", "tests"], help=", ".join(STEPS))
    steps = parser.parse_args().steps
    if unknown := set(steps) - set(STEPS):
        parser.error(f"unknown steps {sorted(unknown)}; choose from {', '.join(STEPS)}")
    for step in steps:
        start = time.monotonic()
        if not STEPS[step]():
            sys.exit(f"The step '{step}' failed.")
        print(f"The step '{step}' passed in {time.monotonic() - start:.0f} s.", flush=True)
