"""The pointwise part of an LSTM cell as one kernel."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK_SIZE = 256


class FusedLstmCell(torch.autograd.Function):
    """The fused equivalent of `nmtflow.models.lstm.update_lstm_cell`."""

    @staticmethod
    def forward(context: Any, gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates, cell = gates.contiguous(), cell.contiguous()
        hidden, new_cell = torch.empty_like(cell), torch.empty_like(cell)
        _launch_kernel(lstm_cell_kernel, gates, cell, hidden, new_cell)
        context.save_for_backward(gates, cell)
        return hidden, new_cell

    @staticmethod
    def backward(context: Any, hidden_grad: Tensor, new_cell_grad: Tensor) -> tuple[Tensor, ...]:
        gates, cell = context.saved_tensors
        gradients = torch.empty_like(gates), torch.empty_like(cell)
        output_gradients = hidden_grad.contiguous(), new_cell_grad.contiguous()
        _launch_kernel(lstm_cell_gradient_kernel, gates, cell, *output_gradients, *gradients)
        return gradients


def _launch_kernel(kernel: Any, gates: Tensor, cell: Tensor, *tensors: Tensor) -> None:
    row_count, width = cell.shape
    grid = row_count, triton.cdiv(width, BLOCK_SIZE)
    kernel[grid](gates, cell, *tensors, WIDTH=width, BLOCK=BLOCK_SIZE)


@triton.jit
def _locate_block(WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> tuple[tl.tensor, ...]:
    row, columns = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    return row * WIDTH + columns, row * 4 * WIDTH + columns, columns < WIDTH


@triton.jit
def _compute_tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _load_gates(pointers: tl.tensor, mask: tl.tensor, WIDTH: tl.constexpr) -> tuple[tl.tensor, ...]:
    return (
        tl.sigmoid(tl.load(pointers, mask).to(tl.float32)),
        tl.sigmoid(tl.load(pointers + WIDTH, mask).to(tl.float32)),
        tl.sigmoid(tl.load(pointers + 2 * WIDTH, mask).to(tl.float32)),
        _compute_tanh(tl.load(pointers + 3 * WIDTH, mask).to(tl.float32)),
    )


@triton.jit
def lstm_cell_kernel(
    gate_ptr: tl.tensor, cell_ptr: tl.tensor, hidden_ptr: tl.tensor, new_cell_ptr: tl.tensor,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    offsets, gate_offsets, mask = _locate_block(WIDTH, BLOCK)
    input_gate, forget_gate, output_gate, update = _load_gates(gate_ptr + gate_offsets, mask, WIDTH)
    new_cell = forget_gate * tl.load(cell_ptr + offsets, mask) + input_gate * update
    tl.store(new_cell_ptr + offsets, new_cell, mask)
    tl.store(hidden_ptr + offsets, output_gate * _compute_tanh(new_cell), mask)


@triton.jit
def lstm_cell_gradient_kernel(
    gate_ptr: tl.tensor, cell_ptr: tl.tensor, hidden_grad_ptr: tl.tensor,
    new_cell_grad_ptr: tl.tensor, gate_grad_ptr: tl.tensor, cell_grad_ptr: tl.tensor,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    offsets, gate_offsets, mask = _locate_block(WIDTH, BLOCK)
    input_gate, forget_gate, output_gate, update = _load_gates(gate_ptr + gate_offsets, mask, WIDTH)
    cell = tl.load(cell_ptr + offsets, mask).to(tl.float32)
    activation = _compute_tanh(forget_gate * cell + input_gate * update)
    gated_grad = tl.load(hidden_grad_ptr + offsets, mask).to(tl.float32) * output_gate
    grad = tl.load(new_cell_grad_ptr + offsets, mask) + gated_grad * (1 - activation * activation)
    pointers = gate_grad_ptr + gate_offsets
    tl.store(pointers, grad * update * input_gate * (1 - input_gate), mask)
    tl.store(pointers + WIDTH, grad * cell * forget_gate * (1 - forget_gate), mask)
    tl.store(pointers + 2 * WIDTH, gated_grad * activation * (1 - output_gate), mask)
    tl.store(pointers + 3 * WIDTH, grad * input_gate * (1 - update * update), mask)
    tl.store(cell_grad_ptr + offsets, grad * forget_gate, mask)
