"""The kernels compile for the A100 and the H100, with or without a card at hand, and fit them."""

import json
import os
import subprocess
import sys
from importlib import import_module

import pytest

from fip_nb.attention.configs import DTYPES, all_configs, pick_config
from fip_nb.attention.op import triton_refusal

if reason := triton_refusal():
    pytest.skip(reason, allow_module_level=True)
resources = import_module("fip_nb.attention.resources")

# What cards of compute capability 8.6 and 8.9 allow: less than either architecture that we compile for.
SMALLEST_SHARED_MEMORY = 99 * 1024
# The shapes were chosen with the assembler of Triton 3.6. Later ones may put a few registers on the stack.
MOST_SPILLED = 0 if import_module("triton").__version__.startswith("3.6.") else 64


def assert_fit(configs, architecture):
    rows = resources.kernel_resources(configs, architecture)
    assert len(rows) >= 2 * len(configs)
    assert [row for row in rows if row["spilled_bytes"] > MOST_SPILLED] == []
    limit = min(SMALLEST_SHARED_MEMORY, resources.SHARED_MEMORY_LIMIT[architecture])
    assert [row for row in rows if row["shared_bytes"] > limit] == []
    for row in rows:
        if row["kernel"] != "delta":
            assert row["tensor_cores"] == (row["arithmetic"] != "fp32"), row
            assert row["wide_reads"] or row["general"] or row["tile"] * row["width"] < 128 * row["warps"], row


@pytest.mark.parametrize("architecture", [80, 90])
def test_a_packed_and_a_tiled_configuration_fit(architecture):
    assert_fit([pick_config("fp32", 10, 8, table=True), pick_config("bf16", 200, 32)], architecture)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("arithmetic", DTYPES)
def test_every_configuration_fits(arithmetic, architecture):
    assert_fit([config for config in all_configs() if config.arithmetic == arithmetic], architecture)


# Real launches go through Triton's own handling of arguments, against a driver that has no card behind it.
LAUNCHES = """
import json, types, torch, triton
from triton.backends.compiler import GPUTarget
from fip_nb.attention import launch
from fip_nb.attention.op import attention_op
from fip_nb.attention.resources import kernel_source

triton.runtime.driver.set_active(types.SimpleNamespace(
    get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: GPUTarget("cuda", 90, 32)
))
current, agreed, real_launch = [], [], launch._launch
launch._launch = lambda *arguments: (current.append(arguments[:2]), real_launch(*arguments))

def compare(compile, **_):
    source = kernel_source(*current[-1])
    attributes = {path: value for path, value in compile["configs"][0].items() if value}
    asked = [compile["signature"], compile["constants"], attributes]
    agreed.append(asked == [source.signature, source.constants, source.attrs])
    return True

triton.knobs.runtime.jit_cache_hook = compare
for batch, length, size, dtype in [(1, 1, 8, torch.float32), (16, 80, 32, torch.bfloat16), (3, 7, 5, torch.float16)]:
    x = torch.zeros(batch, 1, length, size, dtype=dtype, requires_grad=True)
    attention_op(x, x, x, None, torch.zeros(1, length, length, requires_grad=True))[0].sum().backward()
print(json.dumps(agreed))
"""


def test_a_launch_asks_for_the_binary_that_was_inspected():
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    agreed = json.loads(subprocess.check_output([sys.executable, "-c", LAUNCHES], env=environment))
    assert agreed == [True] * 11
