import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("kernel"):
        from fip_nb.attention.backends import refusal

        reason = refusal(torch.zeros(1, device="cuda" if torch.cuda.is_available() else "cpu"))
        if reason and "wrong answer" not in reason:  # That would be our fault, and no reason to skip.
            pytest.skip(reason)
