"""The contract of `dag_attention`, for both backends: on CUDA if there is a card, and under the interpreter if not."""

import os
import subprocess
import sys

import pytest
import torch
from attention_cases import CASES, DEVICE, TOLERANCE, Case, assert_matches_float64, attention, run
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.autograd.functional import jacobian

from fip_nb.attention import dag_attention, torch_path
from fip_nb.attention.reference import attention_weights, reference_attention, triangular_mask

backends = pytest.mark.parametrize("backend", ["torch", pytest.param("triton", marks=pytest.mark.kernel)])
one_tile_and_many = pytest.mark.parametrize("length", [9, 70])
BATCH_LAST = Case(4, 2, 7, 12, 8, "random", True, "batch last")


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize(
    "backend, dtype",
    [
        *(("torch", dtype) for dtype in TOLERANCE),
        pytest.param("triton", torch.float32, marks=pytest.mark.kernel),
        pytest.param("triton", torch.float16, marks=pytest.mark.kernel),
        pytest.param("triton", torch.bfloat16, marks=[pytest.mark.kernel, pytest.mark.gpu]),
    ],
    ids=str,
)
def test_output_and_gradients_match_float64(backend, dtype, case):
    problem = case.make(dtype)
    assert_matches_float64(run(attention(backend), *problem), problem)


def test_the_cases_reach_both_sides_of_the_switch():
    q, k, _, mask, bias, _ = Case(5, 3, 10, 10, 8, "random", True, "learner").make(torch.float64)
    sums = attention_weights(q, k, mask, bias).sum(-1)
    assert (sums == 0).any() and ((sums > 0.1) & (sums < 0.9)).any() and (sums > 1 - 1e-12).any()


@backends
@one_tile_and_many
@pytest.mark.parametrize("through", ["bias", "keys"])
def test_scores_of_a_thousand(backend, length, through):
    q, k, v, mask, bias, d_out = Case(2, 1, length, length, 16, bias=True).make(torch.float32)
    sign = 1 - 2.0 * (torch.arange(length, device=DEVICE) % 2)
    if through == "bias":
        bias += 1000 * sign[:, None]
    else:
        q[..., 0], k[..., 0] = 62.5 * sign, 64
    problem = (q, k, v, mask, bias, d_out)
    results = run(attention(backend), *problem)
    # A float32 score near 1,000 is rounded by 6e-5, and the keys' common entry of 64 multiplies that in dq.
    assert_matches_float64(results, problem, 3e-4 if through == "bias" else 1e-2)
    assert not results[0][:, :, 1::2].any()


@backends
@one_tile_and_many
def test_gradients_are_exactly_zero_outside_the_mask_and_across_rows(backend, length):
    q, k, v, mask, bias, d_out = Case(3, 2, length, length, 8, "random", True, "learner").make(torch.float32)
    only = torch.zeros_like(d_out)
    only[1, :, 5] = d_out[1, :, 5]
    out, d_q, d_k, d_v, d_bias = run(attention(backend), q, k, v, mask, bias, only)
    assert not out[:, :, ~mask.any(1)].any()
    for gradient in (d_k, d_v):
        assert not gradient[[0, 2]].any()
        assert torch.equal((gradient[1] != 0).any(-1).any(0), mask[5])
    assert d_q[1, :, 5].count_nonzero() == d_q.count_nonzero() > 0
    assert d_bias[:, 5, mask[5]].count_nonzero() == d_bias.count_nonzero() > 0


@backends
@pytest.mark.parametrize("value", [torch.nan, 1e4])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_row_of_the_batch_cannot_disturb_its_neighbours(backend, value):
    q, k, v, mask, bias, d_out = Case(4, 1, 9, 9, 8).make(torch.float32)
    before = run(attention(backend), q, k, v, mask, bias, d_out)
    k[1] = value
    after = run(attention(backend), q, k, v, mask, bias, d_out)
    assert all(torch.equal(a[[0, 2, 3]], b[[0, 2, 3]]) for a, b in zip(before, after))
    assert after[0][1, :, 1:].isnan().all() == (value != value)


@backends
@pytest.mark.parametrize("value", [torch.nan, torch.inf, 3e38])
@pytest.mark.parametrize(
    "case", [Case(2, 1, 9, 9, 8), Case(1, 1, 70, 70, 8), BATCH_LAST, Case(1, 2, 70, 70, 8, "random", True)], ids=str
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_bad_key_or_query_spoils_only_the_pairs_that_the_mask_allows(backend, case, value):
    q, k, v, mask, bias, d_out = case.make(torch.float32)
    allowed = triangular_mask(case.keys, DEVICE) if mask is None else mask
    unseen, seen = case.keys - 1, 5
    allowed[:, unseen] = False
    roots = ~allowed.any(1)
    before = run(attention(backend), q, k, v, mask, bias, d_out)
    k[:, :, unseen] = value
    out, _, *others = run(attention(backend), q, k, v, mask, bias, d_out)
    torch.testing.assert_close([out, *others], [before[0], *before[2:]])  # The formula's own dq may be NaN.

    k[:, :, seen], q[:, :, roots] = value, value
    blind = ~allowed[:, seen]
    torch.testing.assert_close(attention(backend)(q, k, v, mask, bias)[:, :, blind], before[0][:, :, blind])


def forward_mode(function, q, k, v, mask, bias):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(q, q.cos()), k, v, mask, bias)).tangent


def gradients_per_row(function, q, k, v, mask, bias):
    def loss(q, k, v, bias):
        return function(q[None], k[None], v[None], mask, bias).sin().sum()

    return torch.vmap(torch.func.grad(loss, (0, 1, 2, 3)), (0, 0, 0, None))(q, k, v, bias)


TRANSFORMS = {
    "vmap": lambda f, q, *rest: torch.vmap(lambda q: f(q, *rest))(torch.stack([q, -q])),
    "vmap of masks": lambda f, q, k, v, m, b: torch.vmap(lambda m: f(q, k, v, m, b))(torch.stack([m, ~m])),
    "grad": lambda f, q, *rest: torch.func.grad(lambda q: f(q, *rest).sin().sum())(q),
    "hessian": lambda f, *rest: torch.func.hessian(lambda bias: f(*rest[:4], bias).sin().sum())(rest[4]),
    "vectorized jacobian": lambda f, q, *rest: jacobian(lambda q: f(q, *rest).sum((1, 2, 3)), q, vectorize=True),
    "forward mode": forward_mode,
    "gradients per row": gradients_per_row,
}


@backends
@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("layout", ["contiguous", "batch last"])
def test_function_transforms(backend, name, layout):
    problem = Case(2, 2, 4, 5, 8, "random", True, layout).make(torch.float32)[:5]
    ours, formula = (TRANSFORMS[name](function, *problem) for function in (attention(backend), reference_attention))
    torch.testing.assert_close(ours, formula)


@backends
def test_the_bias_of_a_forbidden_pair_is_ignored(backend):
    q, k, v, mask, bias, d_out = problem = Case(2, 2, 9, 9, 8, "random", True).make(torch.float32)
    results = run(attention(backend), q, k, v, mask, bias.masked_fill(~mask, torch.nan), d_out)
    assert_matches_float64(results, problem)


@backends
def test_a_strided_mask_a_half_bias_and_the_gradient_of_a_sum(backend):
    q, k, v, mask, bias, d_out = Case(2, 2, 9, 9, 8, "random", True).make(torch.float16)
    problem = (q, k, v, mask.T, bias.half().mT, d_out.new_ones(()).expand_as(d_out))
    assert_matches_float64(run(attention(backend), *problem), problem)


@backends
def test_an_empty_batch(backend):
    out, *gradients = run(attention(backend), *Case(0, 2, 5, 5, 8, bias=True).make(torch.float32))
    assert out.shape == (0, 2, 5, 8) and not gradients[-1].any()


@backends
def test_autocast(backend):
    q, k, v, mask, bias, d_out = Case(2, 2, 9, 9, 8, bias=True).make(torch.float32)
    with torch.autocast(DEVICE, torch.float16):
        results = run(attention(backend), q, k.half(), v, mask, bias, d_out.half())
    assert [x.dtype for x in results] == [torch.float16, torch.float32, torch.float16, torch.float32, torch.float32]
    halves = [x.half() for x in results[:4]]
    assert_matches_float64([*halves, results[4]], (q.half(), k.half(), v.half(), mask, bias, d_out.half()))


@backends
@pytest.mark.parametrize("compiler", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_torch_compile_takes_it_as_one_graph(backend, compiler):
    torch.compiler.reset()
    compiled = torch.compile(attention(backend), fullgraph=True, backend=compiler)
    for case in (Case(2, 2, 9, 9, 8, bias=True, layout="learner"), Case(3, 2, 11, 11, 8, bias=True, layout="learner")):
        problem = case.make(torch.float32)
        assert_matches_float64(run(compiled, *problem), problem)


@pytest.mark.parametrize("most_kept", [0, 2**25])
def test_the_torch_path_over_many_chunks_with_and_without_kept_weights(monkeypatch, most_kept):
    monkeypatch.setattr(torch_path, "_MOST_KEPT", most_kept)
    monkeypatch.setattr(torch_path, "_CPU_CHUNK", 2**14 // torch.get_num_threads())
    problem = Case(5, 2, 60, 60, 8, bias=True, layout="learner").make(torch.float64, "cpu")
    assert_matches_float64(run(attention("torch"), *problem), problem)


@backends
@pytest.mark.parametrize("wanted", range(4), ids=["q", "k", "v", "bias"])
def test_one_input_alone_can_ask_for_its_gradient(backend, wanted):
    q, k, v, mask, bias, d_out = problem = Case(2, 1, 9, 9, 8, bias=True).make(torch.float32)
    expected = run(reference_attention, *problem)[1 + wanted]
    only = (q, k, v, bias)[wanted].requires_grad_()
    (gradient,) = torch.autograd.grad(dag_attention(q, k, v, bias=bias, backend=backend), only, d_out)
    torch.testing.assert_close(gradient, expected)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_torch_path_never_reads_its_empty_buffers(monkeypatch, case):
    problem = case.make(torch.float32)
    with monkeypatch.context() as patch:
        patch.setattr(torch, "empty_like", lambda x, **options: torch.full_like(x, torch.nan, **options))
        results = run(attention("torch"), *problem)
    assert_matches_float64(results, problem)


def test_the_torch_path_has_first_and_second_derivatives():
    q, k, v, mask, bias, _ = Case(1, 2, 4, 4, 2, bias=True).make(torch.float64, "cpu")
    inputs = [x.requires_grad_() for x in (q, k, v, bias)]

    def function(q, k, v, bias):
        return dag_attention(q, k, v, bias=bias)

    assert torch.autograd.gradcheck(function, inputs) and torch.autograd.gradgradcheck(function, inputs)


def test_the_reference_is_the_formula():
    q, k, v, _, bias, _ = Case(2, 2, 6, 6, 4, bias=True).make(torch.float64, "cpu")
    weights = (q @ k.mT / 2 + bias).exp() * triangular_mask(6)
    expected = weights / weights.sum(-1, keepdim=True).clamp(min=1) @ v
    torch.testing.assert_close(reference_attention(q, k, v, bias=bias), expected, atol=1e-14, rtol=0)


X = torch.zeros(2, 3, 4, 8)


@pytest.mark.parametrize(
    "change, error, message",
    [
        (dict(backend="cuda"), ValueError, "backend must be"),
        (dict(q=X.numpy()), TypeError, "q must be a torch tensor"),
        (dict(v=None), TypeError, "v must be a torch tensor"),
        (dict(q=X.long()), TypeError, "q must be float16"),
        (dict(k=X.double()), TypeError, "one type"),
        (dict(q=X[0]), ValueError, "q must have shape"),
        (dict(q=X[:1]), ValueError, "q must have shape"),
        (dict(v=X[..., :4]), ValueError, "q must have shape"),
        (dict(q=X[:, :, :2]), ValueError, "a mask is needed"),
        (dict(k=X[:, :, :0], v=X[:, :, :0]), ValueError, "at least one key"),
        (dict(mask=torch.ones(4, 4)), TypeError, "mask must be boolean"),
        (dict(mask=triangular_mask(3)), ValueError, "mask must have shape"),
        (dict(bias=torch.zeros(4, 4)), ValueError, "bias must have shape"),
        (dict(bias=torch.zeros(3, 4, 4, device="meta")), ValueError, "bias is on meta"),
        (dict(q=X.double(), k=X.double(), v=X.double(), backend="triton"), ValueError, "not torch.float64"),
        (dict(q=X.bfloat16(), k=X.bfloat16(), v=X.bfloat16(), backend="triton"), ValueError, "interpreter|need CUDA"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        dag_attention(**{"q": X, "k": X, "v": X, **change})


@pytest.mark.parametrize("backend", ["auto", "torch", "triton"])
@pytest.mark.parametrize("without_data", [lambda: torch.device("meta"), FakeTensorMode], ids=["meta", "fake"])
def test_tensors_without_data_get_their_shapes(backend, without_data):
    with without_data():
        q, k = torch.empty(2, 3, 70, 8, requires_grad=True), torch.empty(2, 3, 90, 8)
        out = dag_attention(q, k, k, torch.empty(70, 90, dtype=torch.bool), backend=backend)
        assert out.shape == torch.autograd.grad(out.sum(), q)[0].shape == q.shape


def test_cpu_tensors_do_not_import_triton():
    script = """
import sys, pytest, torch
from fip_nb.attention import dag_attention
x = torch.ones(1, 1, 3, 8, requires_grad=True)
dag_attention(x, x, x).sum().backward()
with pytest.raises(ValueError, match="need CUDA"):
    dag_attention(x, x, x, backend="triton")
assert "triton" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TRITON_INTERPRET": "0"}, check=True)
