"""Attention over lists of parents, for both backends: on CUDA if there is a card, and under the interpreter if not."""

import pytest
import torch
from attention_cases import DEVICE, TOLERANCE

from fip_nb.attention.parents import attend_to_parents, parent_lists, reference_over_scalars
from fip_nb.scm.transformer import CausalTransformer, jacobian

backends = pytest.mark.parametrize("backend", ["torch", pytest.param("triton", marks=pytest.mark.kernel)])
# Rows, queries, keys, heads, head size, and the share of the pairs that are edges.
SHAPES = [
    (1, 1, 1, 1, 1, 1.0),
    (7, 3, 5, 2, 8, 0.0),
    (33, 10, 10, 2, 8, 0.3),
    (512, 4, 9, 2, 8, 0.5),
    (1031, 3, 4, 2, 8, 1.0),
    (65, 4, 7, 3, 5, 0.5),
    (131, 2, 21, 1, 32, 0.8),
    (300, 5, 3, 1, 11, 0.6),
    (5, 3, 700, 2, 8, 0.01),
]


def make(rows, queries, keys, heads, size, share, dtype=torch.float32):
    """The mask, the inputs q, x, embedding and bias, and the gradient of the output."""
    generator = torch.Generator().manual_seed(rows)
    mask = torch.rand(queries, keys, generator=generator) < share
    mask[1::3] = False
    shapes = [(queries, heads, size), (rows, keys), (4, heads, keys, size), (queries, heads, keys)]
    inputs = [torch.randn(shape, generator=generator) for shape in shapes]
    inputs[3][::2] -= 2  # These queries lie on both sides of the max(1, sum) switch.
    d_out = torch.randn(queries, heads * size, rows, generator=generator)
    return mask.to(DEVICE), [each.to(DEVICE, dtype) for each in inputs], d_out.to(DEVICE, dtype)


def run(backend, mask, inputs, d_out, wanted=range(4)):
    q, x, embedding, bias = leaves = [each.detach().requires_grad_(i in wanted) for i, each in enumerate(inputs)]
    if backend == "reference":
        out = reference_over_scalars(q, x, embedding, mask, bias)
    else:
        out = attend_to_parents(q, x, embedding, parent_lists(mask), bias, backend)
    return [out.detach(), *torch.autograd.grad(out, [leaves[i] for i in wanted], d_out)]


def assert_matches_float64(results, mask, inputs, d_out, wanted=range(4), tolerance=None):
    exact = run("reference", mask, [each.double() for each in inputs], d_out.double(), wanted)
    for place, (result, expected) in enumerate(zip(results, exact, strict=True)):
        assert result.shape == expected.shape and result.dtype == d_out.dtype, place
        error = (result.double() - expected).abs().max()
        assert error <= (tolerance or TOLERANCE[d_out.dtype]) * expected.abs().max(), f"{place} is off by {error:.2g}"


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    "backend, dtype",
    [
        ("torch", torch.float64),
        ("torch", torch.float32),
        pytest.param("triton", torch.float32, marks=pytest.mark.kernel),
    ],
    ids=str,
)
def test_output_and_gradients_match_float64(backend, dtype, shape):
    problem = make(*shape, dtype)
    assert_matches_float64(run(backend, *problem), *problem)


@backends
@pytest.mark.parametrize("wanted", [(0, 3), (0,), (1,), (2,), (3,)], ids=str)
def test_some_inputs_alone_can_ask_for_gradients(backend, wanted):
    problem = make(*SHAPES[2])
    assert_matches_float64(run(backend, *problem, wanted), *problem, wanted)


@backends
def test_views_with_any_strides(backend):
    mask, inputs, d_out = make(*SHAPES[2])
    problem = mask, [each.mT.contiguous().mT for each in inputs], d_out.new_ones(()).expand_as(d_out)
    assert_matches_float64(run(backend, *problem), *problem)


@backends
def test_scores_of_a_thousand(backend):
    mask, inputs, d_out = make(*SHAPES[2])
    inputs[3][::2] += 1000
    inputs[3][1::2] -= 1000
    results = run(backend, mask, inputs, d_out)
    assert_matches_float64(results, mask, inputs, d_out, tolerance=1e-3)  # A score near 1,000 is rounded by 6e-5.
    assert not results[0][1::2].any()


@backends
def test_what_no_query_sees_may_be_anything(backend):
    mask, inputs, d_out = make(*SHAPES[2])
    mask[:, [0, -1]] = False
    before = run(backend, mask, inputs, d_out)
    inputs[1][:, [0, -1]] = torch.nan
    inputs[3].masked_fill_(~mask[:, None], torch.nan)
    after = run(backend, mask, inputs, d_out)
    assert all(map(torch.equal, before, after)) and not after[4].masked_select(~mask[:, None]).any()


@backends
def test_each_query_may_have_its_own_copy_of_the_inputs(backend):
    mask, (q, x, embedding, bias), d_out = make(*SHAPES[2])
    copies = x[:, None] + torch.arange(len(mask), device=DEVICE)[:, None] / 10
    out, d_copies = run(backend, mask, (q, copies, embedding, bias), d_out, wanted=[1])
    for i in range(len(mask)):
        one = mask[[i]], (q[[i]], copies[:, i], embedding, bias[[i]]), d_out[[i]]
        assert_matches_float64([out[[i]], d_copies[:, i]], *one, wanted=[1])


@backends
def test_no_rows(backend):
    out, d_q, *_ = run(backend, *make(0, 3, 5, 2, 8, 0.5))
    assert out.shape == (3, 16, 0) and not d_q.any()


def test_what_the_kernel_cannot_take_is_named():
    with pytest.raises(ValueError, match="not torch.float64"):
        run("triton", *make(*SHAPES[2], torch.float64))


@pytest.mark.kernel
def test_the_learner_gives_the_same_outputs_and_jacobian_through_the_kernel():
    mask, (_, x, _, _), _ = make(*SHAPES[2])
    network, generator, found = (
        CausalTransformer(mask.cpu()).requires_grad_(False),
        torch.Generator().manual_seed(0),
        [],
    )
    for weights in network.parameters():
        weights += 0.3 * torch.randn(weights.shape, generator=generator)
    for network.backend in ("torch", "triton"):
        found.append((network.to(DEVICE)(x), jacobian(network, x)))
    assert found[0][1].any()
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.gpu
def test_a_full_card_gives_right_and_reproducible_results():
    problem = make(512, 200, 200, 2, 8, 0.02)
    first, second = run("auto", *problem), run("triton", *problem)
    assert_matches_float64(first, *problem)
    assert all(map(torch.equal, first, second))
