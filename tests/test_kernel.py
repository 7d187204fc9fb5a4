"""What is particular to the Triton kernels: on CUDA if there is a card, and under the interpreter if not."""

import sys
from importlib import import_module

import pytest
import torch
from attention_cases import CONFIGURED, DEVICE, Case, assert_matches_float64, attention, run, surround
from torch.fx.experimental.proxy_tensor import make_fx

from fip_nb.attention import backends, dag_attention, op
from fip_nb.attention.backends import triton_refusal
from fip_nb.attention.configs import DTYPES
from fip_nb.attention.op import attention_op, backward_op

if reason := triton_refusal():
    pytest.skip(reason, allow_module_level=True)
triton, launch = import_module("triton"), import_module("fip_nb.attention.launch")
pytestmark = pytest.mark.kernel


@pytest.fixture
def set_precision():
    before = torch.get_float32_matmul_precision()
    yield torch.set_float32_matmul_precision
    torch.set_float32_matmul_precision(before)


@pytest.mark.parametrize(
    "layout, arithmetic, length, size",
    [pytest.param(*case, marks=[pytest.mark.gpu] * (case[1] == "bf16")) for case in CONFIGURED],
)
def test_every_configuration_fills_its_buffers_and_nothing_else(layout, arithmetic, length, size):
    masked = layout == "masked"
    case = Case(2, 1 + (length < 64), length, length, size, "random" if masked else "triangular", masked, "padded")
    q, k, v, mask, bias, d_out = problem = case.make(DTYPES[arithmetic])
    (out, *gradients), buffers = zip(*(surround(x) for x in (q, q, k, v)))
    log_divisor = torch.full(q.shape[:3], torch.nan, device=DEVICE)
    arrivals = d_bias = partials = None
    if masked:
        arrivals = torch.full(q.shape[1:3], 7, dtype=torch.int32, device=DEVICE)
        d_bias, partials = torch.full_like(bias, torch.nan), bias.new_full((2, *bias.shape), torch.nan)
    shared = (q, k, v, mask, bias, out, log_divisor, arrivals)
    launch.launch_forward(*shared, arithmetic=arithmetic)
    launch.launch_backward(*shared, d_out, *gradients, d_bias, partials, arithmetic=arithmetic)

    tolerance = 1e-2 if arithmetic == "tf32" and DEVICE == "cuda" else None
    assert_matches_float64([out, *gradients] + [d_bias] * masked, problem, tolerance)
    assert all(buffer.isfinite().sum() == q.numel() for buffer in buffers) and log_divisor.isfinite().all()


def test_tf32_is_used_only_where_torch_may_use_it(set_precision):
    for precision, arithmetic in [("highest", "fp32"), ("high", "tf32")]:
        set_precision(precision)
        assert launch.arithmetic_of(torch.zeros(1)) == arithmetic


@pytest.mark.parametrize("length", [9, 40])
def test_a_program_sums_the_bias_gradient_over_several_rows(monkeypatch, length):
    monkeypatch.setattr(op, "_MOST_SLOTS", 2)
    problem = Case(5, 1, length, length, 8, bias=True).make(torch.float32)
    assert_matches_float64(run(attention("triton"), *problem), problem)


def test_a_graph_can_be_differentiated_twice_over():
    q, k, v, mask, bias, d_out = Case(3, 2, 20, 20, 8, "random", True).make(torch.float32)
    out = dag_attention(q, k, v, mask, bias=bias.requires_grad_(), backend="triton")
    once, double = (torch.autograd.grad(out, bias, scale * d_out, retain_graph=True)[0] for scale in (1, 2))
    assert once.any() and torch.equal(2 * once, double)


@pytest.mark.parametrize("length", [9, 70])
def test_fixed_keys_and_values_get_no_gradient(length):
    q, k, v, mask, bias, d_out = problem = Case(2, 1, length, length + 3, 8, "random", True).make(torch.float32)
    _, d_q, _, _, d_bias = run(attention("torch"), *problem)
    found = op._backward(d_out, (q, k, v, mask, bias, *op._forward(q, k, v, mask, bias)), False, True)
    torch.testing.assert_close(found, (d_q, None, None, d_bias))


def test_a_tracer_sees_the_operator():
    first, second = (Case(2, 1, 5, 5, 8).make(torch.float32)[i] for i in (0, 1))
    traced = make_fx(lambda x: dag_attention(x, x, x, backend="triton"))(first)
    torch.testing.assert_close(traced(second), dag_attention(second, second, second, backend="torch"))


def test_tiles_that_the_mask_empties_are_not_read():
    q, k, v, mask, bias, d_out = problem = Case(1, 1, 64, 150, 16, "blocks", True).make(torch.float32)
    unseen = torch.arange(64, device=DEVICE)
    poisoned = (x.index_fill(2, unseen, torch.nan) for x in (k, v))
    assert_matches_float64(run(attention("triton"), q, *poisoned, mask, bias, d_out), problem)


def test_1024_variables():
    problem = Case(1, 1, 1024, 1024, 8).make(torch.float16)
    assert_matches_float64(run(attention("triton"), *problem), problem)


@pytest.mark.parametrize("axis", range(4))
def test_offsets_beyond_two_to_the_31(axis):
    """Each stride fits in 32 bits and its multiples do not. A CPU commits only the pages that are touched."""
    if DEVICE == "cuda" and torch.cuda.mem_get_info()[0] < 6 * 2**30:
        pytest.skip("needs 6 GB of free GPU memory")
    shape = [3, 3, 3, 3 if axis == 3 else 8]
    q, k, v, mask, bias, d_out = problem = Case(*shape[:3], *shape[2:], bias=True).make(torch.float16)
    strides = [*q.stride()[:axis], 2**30 + 1024, *q.stride()[axis + 1 :]]
    storage = torch.empty(2**31 + 2**13, dtype=torch.float16, device=DEVICE)
    views = [storage.as_strided(shape, strides, 256 * i) for i in range(4)]
    far_q, far_k, far_v, far_d_out = (view.copy_(x) for view, x in zip(views, (q, k, v, d_out)))
    assert_matches_float64(run(attention("triton"), far_q, far_k, far_v, mask, bias, far_d_out), problem)


@pytest.mark.parametrize("case", [Case(2, 1, 5, 5, 8), Case(2, 2, 3, 5, 8, "random", True, "learner")], ids=str)
def test_opcheck(case):
    q, k, v, mask, bias, d_out = case.make(torch.float32)
    results = attention_op(q, k, v, mask, bias)
    torch.library.opcheck(backward_op, (d_out, q, k, v, mask, bias, *results, True, case.bias))
    q, k, v, bias = (None if x is None else x.clone().requires_grad_() for x in (q, k, v, bias))
    torch.library.opcheck(attention_op, (q, k, v, mask, bias))


def test_a_second_derivative_is_an_error():
    q = Case(1, 1, 3, 3, 8).make(torch.float32)[0].requires_grad_()
    (gradient,) = torch.autograd.grad(dag_attention(q, q, q, backend="triton").sum(), q, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        gradient.sum().backward()


def test_a_missing_or_old_triton_is_named(monkeypatch):
    x = torch.ones(1, 1, 3, 8, device=DEVICE)
    monkeypatch.setattr(backends, "_chosen", backends._choose)  # Earlier choices are remembered.
    monkeypatch.setattr(triton, "__version__", "3.2.0")
    with pytest.raises(ValueError, match="3.6 or later"):
        dag_attention(x, x, x, backend="triton")
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ValueError, match="not installed"):
        dag_attention(x, x, x, backend="triton")
    torch.testing.assert_close(dag_attention(x, x, x)[0, 0, :, 0].cpu(), torch.tensor([0.0, 1.0, 1.0]))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype, backend", [(torch.float32, "triton"), (torch.float64, "torch")], ids=str)
def test_auto_takes_the_kernel_where_it_can(dtype, backend):
    x = torch.ones(1, 1, 3, 8, device="cuda", dtype=dtype, requires_grad=True)
    assert ("Kernels" in dag_attention(x, x, x).grad_fn.name()) == (backend == "triton")


@pytest.mark.gpu
@pytest.mark.parametrize("length", [10, 20, 50, 200])
def test_a_full_card_gives_right_and_reproducible_results(length):
    problem = Case(259, 8, length, length, 32, bias=True, layout="learner").make(torch.bfloat16)
    first, second = run(attention("triton"), *problem), run(attention("triton"), *problem)
    assert_matches_float64(first, problem)
    assert all(map(torch.equal, first, second))


@pytest.mark.gpu
def test_the_matrix_of_scores_is_never_stored():
    problem = Case(64, 4, 1024, 1024, 8).make(torch.float16)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run(attention("triton"), *problem)
    assert torch.cuda.max_memory_allocated() - before < 8 * problem[0].nbytes
