"""No operation mixes devices, and `device="auto"` sends only large training to a card."""

import subprocess
import sys
from pathlib import Path

import pytest
from torch.utils import backend_registration


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch is too old to register a device from Python",
)
@pytest.mark.slow
def test_on_a_pretend_card():
    """A device cannot be unregistered, so these tests get a process of their own."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("on_pretend_card.py")]
    assert subprocess.run(command).returncode == 0
