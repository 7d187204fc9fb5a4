"""The problems that every backend of DAG attention must solve, and the comparison with float64."""

from dataclasses import dataclass

import torch

from fip_nb.attention import dag_attention
from fip_nb.attention.configs import DTYPES
from fip_nb.attention.reference import reference_attention

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The largest error allowed, as a share of the largest entry of the exact result.
TOLERANCE = {torch.float64: 1e-13, torch.float32: 1e-5, torch.float16: 3e-3, torch.bfloat16: 2.5e-2}


@dataclass(frozen=True)
class Case:
    batch: int
    heads: int
    queries: int
    keys: int
    size: int
    mask: str = "triangular"
    bias: bool = False
    layout: str = "contiguous"

    def __str__(self):
        shape = f"{self.batch}x{self.heads}x{self.queries}x{self.keys}x{self.size}"
        return f"{shape}-{self.mask}-{self.layout}" + "-bias" * self.bias

    def make(self, dtype, device=DEVICE):
        """q, k, v, mask, bias and the gradient of the output."""
        generator = torch.Generator().manual_seed(self.queries * 1000 + self.size)
        q, k, v, d_out = (
            self._lay_out(torch.randn(self.batch, self.heads, n, self.size, generator=generator).to(device, dtype))
            for n in (self.queries, self.keys, self.keys, self.queries)
        )
        if self.layout == "learner":
            q = q[:1].expand_as(q)
        mask = bias = None
        if self.mask != "triangular":
            mask = torch.rand(self.queries, self.keys, generator=generator) < 0.4
            mask[1::3] = False
            mask[0, -1] = True
            if self.mask == "blocks":  # Whole tiles are empty, the first of a row among them.
                mask[:64, :64] = mask[64:128, 64:] = mask[128:] = False
            mask = mask.to(device)
        if self.bias:  # Every other row is pushed down, to the lower side of the max(1, sum) switch.
            bias = torch.randn(self.heads, self.queries, self.keys, generator=generator)
            bias[:, ::2] -= torch.tensor(2.0 * self.keys).log()
            bias = bias.to(device, torch.promote_types(dtype, torch.float32))
        return q, k, v, mask, bias, d_out

    def _lay_out(self, x):
        if self.layout == "learner":
            return x.transpose(1, 2).contiguous().transpose(1, 2)
        if self.layout == "batch last":
            return x.movedim(0, -1).contiguous().movedim(-1, 0)
        if self.layout == "columns":
            return x.mT.contiguous().mT
        if self.layout in ("padded", "shifted"):  # A read outside the view finds a NaN.
            return surround(x, 8 if self.layout == "padded" else 1)[0].copy_(x)
        return x


def surround(x, margin=8):
    """A view shaped like `x`, and the larger buffer of NaNs that it lies in."""
    buffer = x.new_full((x.shape[0] + 3, x.shape[1], x.shape[2] + 2, x.shape[3] + 2 * margin), torch.nan)
    return buffer[:-3, :, 1:-1, margin:-margin], buffer


CASES = [
    Case(1, 1, 1, 1, 1),
    Case(3, 2, 2, 2, 8),
    Case(5, 2, 10, 10, 32),
    Case(5, 3, 10, 10, 8, "random", True, "learner"),
    Case(4, 2, 7, 12, 8, "random", True, "batch last"),
    Case(3, 1, 16, 16, 64, bias=True),
    Case(3, 2, 17, 17, 16, layout="padded"),
    Case(3, 2, 20, 20, 24, "random", layout="learner"),
    Case(2, 2, 33, 33, 32, bias=True, layout="padded"),
    Case(1, 2, 50, 50, 40),
    Case(2, 1, 65, 65, 8),
    Case(1, 2, 100, 100, 32, bias=True, layout="learner"),
    Case(1, 1, 140, 150, 16, "blocks", True),
    Case(3, 2, 1, 70, 8, "random", True, "learner"),
    Case(2, 2, 70, 1, 8, "random", True),
    Case(2, 1, 7, 13, 32, "random", True, "padded"),
    Case(2, 1, 67, 21, 16, "random"),
    Case(2, 2, 19, 19, 5, bias=True),
    Case(2, 1, 18, 35, 8, "random", True, "columns"),
    Case(2, 1, 9, 9, 16, layout="shifted"),
    Case(2, 1, 19, 19, 65, bias=True),
    Case(1, 1, 5, 20, 136, "random"),
]

# A problem for each line of the table of configurations and each padded width: (layout, arithmetic, d, head size).
CONFIGURED = [
    (layout, arithmetic, length, size)
    for arithmetic in DTYPES
    for layout, size, lengths in [
        ("dense", 8, (15, 31, 63, 127, 150)),
        ("dense", 32, (15, 31, 63, 127, 150)),
        ("dense", 64, (15, 70)),
        ("masked", 8, (15, 31, 70)),
        ("masked", 32, (15, 31, 70)),
        ("masked", 37, (15, 40)),
        ("masked", 72, (15, 40)),
    ]
    for length in lengths
]


def run(function, q, k, v, mask, bias, d_out):
    """The output of `function(q, k, v, mask, bias)` and every gradient."""
    q, k, v, bias = (None if x is None else x.detach().requires_grad_() for x in (q, k, v, bias))
    out = function(q, k, v, mask, bias)
    return [out.detach(), *torch.autograd.grad(out, [x for x in (q, k, v, bias) if x is not None], d_out)]


def attention(backend):
    return lambda q, k, v, mask, bias: dag_attention(q, k, v, mask, bias=bias, backend=backend)


def assert_matches_float64(results, problem, tolerance=None):
    q, k, v, mask, bias, d_out = problem
    exact = run(
        reference_attention,
        q.double(),
        k.double(),
        v.double(),
        mask,
        bias if bias is None else bias.double(),
        d_out.double(),
    )
    assert len(results) == len(exact)
    for name, result, expected, like in zip(("out", "dq", "dk", "dv", "dbias"), results, exact, (q, q, k, v, bias)):
        assert result.shape == like.shape and result.dtype == like.dtype, name
        error = (result.double() - expected).abs().max()
        assert error <= (tolerance or TOLERANCE[q.dtype]) * expected.abs().max(), f"{name} is off by {error:.2g}"
