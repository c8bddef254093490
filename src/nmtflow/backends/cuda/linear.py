"""A linear layer with an optional fused ReLU, and its parameter gradients on a side stream."""

from typing import Any

import torch
from torch import Tensor, nn

from nmtflow.backends.cuda.graphs import SideStream


class FusedLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        has_relu: bool,
        side_stream: SideStream,
    ) -> Tensor:
        if has_relu and bias is not None:
            # torch has no public function for cuBLASLt's ReLU epilogue.
            output = torch._addmm_activation(bias, x, weight.T)
        else:
            output = nn.functional.linear(x, weight, bias)
        context.save_for_backward(x, weight, output if has_relu else None)
        context.has_bias, context.side_stream = bias is not None, side_stream
        return output

    @staticmethod
    def backward(context: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, relu_output = context.saved_tensors
        if relu_output is not None:
            output_grad = torch.ops.aten.threshold_backward(output_grad, relu_output, 0)
        weight_grad, bias_grad = context.side_stream.submit_work(
            lambda grad, x: (grad.T @ x, grad.sum(0) if context.has_bias else None), output_grad, x
        )
        return output_grad @ weight, weight_grad, bias_grad, None, None
