"""A pretend graphics card. Its tensors keep their numbers on the CPU, and refuse what a real card would refuse.

Importing this module registers a device with torch for the rest of the process.
"""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
torch.pretend.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
torch.autograd.set_multithreading_enabled(False)  # The device has no worker thread for backward passes.
torch.__future__.set_overwrite_module_params_on_conversion(True)  # `Module.to` cannot turn a tensor into a subclass.

CARD = torch.device("pretend", 0)
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
operations = Counter()


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset(), "dtype": numbers.dtype}
        tensor = cls._make_wrapper_subclass(cls, numbers.shape, device=CARD, **layout)
        tensor.numbers = numbers
        return tensor

    def __repr__(self):
        return f"OnCard({self.numbers})"

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("A tensor on the card cannot become a numpy array.")
        return self.detach().cpu().numpy()

    def new_tensor(self, data, **options):
        return self.numbers.new_tensor(data, **options).to(CARD)

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


def is_card(device):
    return device is not None and torch.device(device).type == CARD.type


def check(operator, args, kwargs):
    """CUDA lets the CPU supply a copy's other side, the indices into a tensor on the card, and single numbers."""
    name = operator.overloadpacket.__name__
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{operator} draws on the card from a generator on the CPU.")
    if name in ("copy_", "_to_copy"):
        return
    if name in INDEXING and isinstance(args[0], OnCard):
        args = args[2:]
    stray = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and not isinstance(x, OnCard)]
    written = operator._schema.is_mutable and any(x is args[0] for x in stray) and name not in INDEXING
    if written or any(x.ndim or name in ("stack", "cat") for x in stray):
        raise RuntimeError(f"{operator} mixes the card with CPU tensors of shapes {[tuple(x.shape) for x in stray]}.")


def dispatch(operator, args, kwargs):
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    target = kwargs.get("device")
    if not is_card(target) and not any(isinstance(x, OnCard) for x in tensors):
        return operator(*args, **kwargs)
    check(operator, args, kwargs)
    operations[operator.overloadpacket.__name__] += not operator.is_view
    plain_args, plain_kwargs = tree_map_only(OnCard, lambda x: x.numbers, (args, kwargs))
    result = operator(*plain_args, **(plain_kwargs | {"device": "cpu"} if is_card(target) else plain_kwargs))
    if target is not None and not is_card(target):
        return result
    given = {id(getattr(x, "numbers", x)): x for x in tensors} if operator._schema.is_mutable else {}
    return tree_map_only(torch.Tensor, lambda x: follow(given[id(x)]) if id(x) in given else OnCard(x), result)


def follow(tensor):
    """A tensor that was written in place, with the shape that its numbers now have."""
    if isinstance(tensor, OnCard) and (tensor.shape, tensor.stride()) != (
        tensor.numbers.shape,
        tensor.numbers.stride(),
    ):
        tensor.data = OnCard(tensor.numbers)
    return tensor


class Operators(TorchDispatchMode):
    """Catches the operators that make a tensor on the card out of none."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


class Literals(TorchFunctionMode):
    """Catches the Python lists and numbers that torch would copy to a device without calling an operator."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and is_card(kwargs.get("device")):
            return function(*args, **kwargs | {"device": "cpu"}).to(CARD)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], OnCard):
            tensor, index, *value = args
            parts = index if isinstance(index, tuple) else (index,)
            index = tuple(torch.tensor(p, dtype=None if p else torch.long) if type(p) is list else p for p in parts)
            args = (tensor, index, *(torch.as_tensor(x, dtype=tensor.dtype) for x in value))
        return function(*args, **kwargs)


@contextmanager
def installed():
    """Make this the card that fip_nb finds, and count the operations that it runs, by name."""
    operations.clear()
    with (
        patch("fip_nb.runtime.devices.card", return_value=CARD),
        patch("torch.optim.adam._device_dtype_check_for_fused"),
        Operators(),
        Literals(),
    ):
        yield operations
