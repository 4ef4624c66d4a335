"""Many small products with one weight matrix."""

import os

import torch
from torch import Tensor

# Above this many rows, laying out the weights is a small part of a product's cost.
_MAX_PACKED_ROWS = 256


class Projection:
    """rows @ weight.T + bias, outside autograd.

    BLAS lays the weights out anew for each product, which for a level of a few rows costs as
    much as the arithmetic. On a CPU, oneDNN can do that once for all the levels.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, levels: int) -> None:
        self._transposed, self._bias, self._packed = weight.T, bias, None
        can_pack = weight.is_cpu and weight.dtype == torch.float32 and _HAS_PACKING
        if can_pack and levels >= 10 and weight.numel() >= 1 << 16 and not os.environ.get("NOPACK"):
            self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 32)

    def __call__(self, rows: Tensor, out: Tensor) -> Tensor:
        if self._packed is not None and len(rows) <= _MAX_PACKED_ROWS:
            linear = torch.ops.mkldnn._linear_pointwise.default
            return out.copy_(linear(rows, self._packed, self._bias, "none", [], ""))
        if self._bias is None:
            return torch.mm(rows, self._transposed, out=out)
        return torch.addmm(self._bias, rows, self._transposed, out=out)


_HAS_PACKING = torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(
    torch.ops.mkldnn, "_reorder_linear_weight"
)
