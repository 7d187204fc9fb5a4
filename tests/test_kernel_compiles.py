"""The kernels compile for the A100 and the H100, with or without a card at hand, and fit them."""

import os
import subprocess
import sys
from importlib import import_module

import pytest
from attention_cases import CONFIGURED

from fip_nb.attention.backends import triton_refusal
from fip_nb.attention.configs import CONFIGS, DTYPES, pick_configs

if reason := triton_refusal():
    pytest.skip(reason, allow_module_level=True)
resources = import_module("fip_nb.attention.resources")

# What cards of compute capability 8.6 and 8.9 allow: less than either architecture that we compile for.
SMALLEST_SHARED_MEMORY = 99 * 1024
MOST_REGISTERS = 255
# The assembler may put a few values on the stack with registers to spare, so that more programs run at once.
MOST_SPILLED = 64
# The shapes were chosen with the assembler of Triton 3.6, in which no kernel runs out of registers.
IS_TUNED = import_module("triton").__version__.startswith("3.6.")
architectures = pytest.mark.parametrize("architecture", [80, 90])


def assert_fit(cases, architecture):
    rows = resources.kernel_resources(cases, architecture)
    assert len(rows) == 2 * len(cases)
    assert [row for row in rows if row["spilled_bytes"] > MOST_SPILLED] == []
    assert [row for row in rows if IS_TUNED and row["spilled_bytes"] and row["registers"] == MOST_REGISTERS] == []
    assert [row for row in rows if row["shared_bytes"] > SMALLEST_SHARED_MEMORY] == []
    assert [row for row in rows if row["tensor_cores"] != (row["arithmetic"] != "fp32")] == []
    return rows


def test_the_cases_reach_every_configuration():
    picked = {pick_configs(kind, length, size, layout == "dense") for layout, kind, length, size in CONFIGURED}
    assert picked == {configs for table in CONFIGS.values() for configs in table.values()}


@architectures
def test_the_usual_kernels_fit_and_are_lean(architecture):
    cases = [("dense", "bf16", 10, 32), ("dense", "bf16", 200, 32), ("masked", "fp32", 10, 8), ("lists", "fp32", 10, 8)]
    _, small_backward, *tiled = assert_fit(cases, architecture)[:4]
    assert small_backward["instructions"] <= 600 and small_backward["wide_reads"]
    assert all(row["asynchronous_loads"] and row["wide_reads"] for row in tiled)


@pytest.mark.slow
@architectures
@pytest.mark.parametrize("arithmetic", DTYPES)
def test_every_configuration_fits(arithmetic, architecture):
    lists = [("lists", "fp32", 10, size) for size in (1, 16, 32)] * (arithmetic == "fp32")
    assert_fit([case for case in CONFIGURED if case[1] == arithmetic] + lists, architecture)


LAUNCHES = """
import torch
from fip_nb.attention import dag_attention
from fip_nb.attention.resources import stand_in

card = stand_in(90)

def launched(x):
    out = dag_attention(x, x, x)
    grid, binary, (q, k, v, mask, bias, written, _, _, plan) = (launch := card.launches[-1])[:3], launch[4], launch[9:]
    addresses = [at if isinstance(at, int) else at.data_ptr() for at in (q, k, v, written)]
    assert addresses == [x.data_ptr()] * 3 + [out.data_ptr()] and mask is bias is None
    return isinstance(q, int), grid, binary, plan

buffer = torch.zeros(4000)
long_way, short_way = launched(buffer[:720].view(3, 3, 10, 8)), launched(buffer[800:1520].view(3, 3, 10, 8))
assert (long_way[0], short_way[0]) == (False, True) and long_way[1:] == short_way[1:]
assert launched(buffer[:960].view(4, 3, 10, 8))[1:3] == ((12, 1, 1), long_way[2]), "A new batch needs no new binary."
for other in (buffer[1:721].view(3, 3, 10, 8), buffer[:720].view(3, 10, 3, 8).transpose(1, 2)):
    assert launched(other)[2] != long_way[2]
torch.set_float32_matmul_precision("high")
assert launched(buffer[:720].view(3, 3, 10, 8))[2] != long_way[2]
"""


def test_a_remembered_launch_is_the_first_again_and_only_for_its_own_layout():
    subprocess.run([sys.executable, "-c", LAUNCHES], env=os.environ | {"TRITON_INTERPRET": "0"}, check=True)
