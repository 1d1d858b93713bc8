"""PyTorch's CPU flash attention, forward and backward."""

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.harness import Run


def forward_and_backward(inputs: np.ndarray) -> Run:
    """`inputs` holds queries, keys, values and upstream, each [batch, steps, heads, width]."""
    *tensors, upstream = (torch.tensor(x).transpose(1, 2).contiguous() for x in inputs)
    tensors = [tensor.requires_grad_() for tensor in tensors]

    def run() -> int:
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            outputs = torch.nn.functional.scaled_dot_product_attention(*tensors)
        return len(torch.autograd.grad(outputs, tensors, upstream)[0])

    return run
