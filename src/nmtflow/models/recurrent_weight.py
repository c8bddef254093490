"""Linear layers in a recurrent loop, with each weight gradient deferred to a single matmul."""

from typing import Any, cast

import torch
from torch import Tensor


class RecurrentWeight:
    """A weight that is applied once per time step.

    Plain autograd would compute a full-size gradient from a thin matmul at each step and sum them.
    Instead, each step appends its input and output gradient to a tape.
    """

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight.detach()
        self._tape: list[tuple[Tensor, Tensor]] = []
        self._dependency = (
            _DeferredWeightGradient.apply(weight, self._tape) if torch.is_grad_enabled() else None
        )

    def __call__(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        """Return `x @ weight.T + addend`, where `addend` is a bias or a matrix."""
        if self._dependency is None:
            return _apply_linear(x, self._weight, addend)
        return cast(
            Tensor, _RecurrentLinear.apply(x, addend, self._dependency, self._weight, self._tape)
        )


def _apply_linear(x: Tensor, weight: Tensor, addend: Tensor | None) -> Tensor:
    return x @ weight.T if addend is None else torch.addmm(addend, x, weight.T)


class _DeferredWeightGradient(torch.autograd.Function):
    """Compute the weight gradient from the tape.

    Every step depends on the empty output of `forward`, so `backward` runs after all of theirs.
    """

    @staticmethod
    def forward(ctx: Any, weight: Tensor, tape: list[tuple[Tensor, Tensor]]) -> Tensor:
        ctx.tape = tape
        ctx.set_materialize_grads(False)
        return weight.new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor | None) -> tuple[Tensor, None]:
        inputs, grad_outputs = zip(*ctx.tape, strict=True)
        ctx.tape.clear()
        return torch.cat(grad_outputs).T @ torch.cat(inputs), None


class _RecurrentLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, addend: Tensor | None, dependency: Tensor, weight: Tensor, tape: Any
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.tape = tape
        return _apply_linear(x, weight, addend)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        ctx.tape.append((x, grad_output))
        # Autograd reduces the gradient to the shape of a broadcast bias.
        return (
            grad_output @ weight,
            grad_output if ctx.needs_input_grad[1] else None,
            None,
            None,
            None,
        )
