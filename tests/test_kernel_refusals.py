"""Machines on which the kernels cannot run: each is named, and `backend="auto"` still answers."""

from types import SimpleNamespace

import pytest
import torch

from fip_nb.attention import backends, dag_attention
from fip_nb.attention.reference import reference_attention


@pytest.fixture(autouse=True)
def forget_probes():
    backends._probe.cache_clear()
    backends._chosen.cache_clear()
    yield
    backends._probe.cache_clear()
    backends._chosen.cache_clear()


@pytest.mark.parametrize("value, is_on", [("1", True), ("true", True), ("ON", True), ("0", False), ("", False)])
def test_the_interpreter_is_on_when_triton_says_so(monkeypatch, value, is_on):
    knobs = pytest.importorskip("triton.knobs")
    monkeypatch.setenv("TRITON_INTERPRET", value)
    assert backends._interpreting() == knobs.runtime.interpret == is_on


@pytest.mark.parametrize("hip, major, named", [(None, 7, "the Tesla T4 has 7.5"), ("6.4", 9, "ROCm")])
def test_an_unsuited_card_is_named(monkeypatch, hip, major, named):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(torch.version, "hip", hip)
    card = SimpleNamespace(name="Tesla T4", major=major, minor=5)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    q = SimpleNamespace(dtype=torch.float32, is_cuda=True, device=torch.device("cuda"))
    assert named in backends.refusal(q) and not backends.takes_kernel("auto", q)


@pytest.mark.kernel
@pytest.mark.parametrize("compiler, named", [(False, "Failed to find C compiler"), (True, "wrong answer")])
def test_after_a_failed_probe_auto_uses_torch_and_says_so_once(monkeypatch, compiler, named):
    from fip_nb.attention import launch

    launches = []

    def launch_forward(*arguments, arithmetic):
        launches.append(arguments)
        if not compiler:
            raise RuntimeError("Failed to find C compiler. Please specify via CC environment variable.")

    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(backends, "_unsuited", lambda *_: None)  # The CPU stands in for a suitable card.
    monkeypatch.setattr(launch, "launch_forward", launch_forward)
    x = torch.randn(2, 1, 4, 8, generator=torch.Generator().manual_seed(0))
    with pytest.warns(RuntimeWarning, match=named) as caught:
        for _ in range(3):
            torch.testing.assert_close(dag_attention(x, x, x), reference_attention(x, x, x))
    assert len(caught) == len(launches) == 1 and caught[0].filename == __file__
    with pytest.raises(ValueError, match=named):
        dag_attention(x, x, x, backend="triton")
