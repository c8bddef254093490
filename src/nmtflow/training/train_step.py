"""One optimization step in mixed precision: a 16-bit network with fp32 master weights."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, distributed, nn

from nmtflow.backends.cuda.graphs import GraphCache
from nmtflow.config.model import TrainingConfig
from nmtflow.models.seq2seq import Seq2SeqModel
from nmtflow.training.checkpoints import WEIGHT_PREFIX
from nmtflow.training.dataset import ExampleIndices, TrainingDataset
from nmtflow.training.gradients import GradientAccumulator
from nmtflow.training.loss import TranslationLoss, list_trainable_parameters
from nmtflow.training.optimizer import Optimizer
from nmtflow.training.pretrained_network import PretrainedLoss, PretrainedNetwork

logger = logging.getLogger(__name__)

INITIAL_LOSS_SCALE = 2.0**13
LOSS_SCALE_GROWTH = 2 ** (1 / 2000)
"""In fp16, the loss scale doubles in 2,000 steps. An overflow halves it and skips the update."""

OVERLAP_VARIABLE = "NMTFLOW_OVERLAP"
"""An environment variable. 0 makes ranks sum their gradients after the backward pass."""


class TrainStep:
    def __init__(
        self,
        network: Seq2SeqModel | PretrainedNetwork,
        settings: TrainingConfig,
        device: torch.device,
        dtype: torch.dtype,
        frozen_masks: Mapping[str, Tensor] = {},
    ) -> None:
        """Move `network` to `device` and `dtype`, and create its master weights.

        `frozen_masks` is True for weight entries that must not change, such as pruned ones.
        """
        self._settings = settings
        self.master_weights = {
            name: parameter.detach().to(device, copy=True)
            for name, parameter in list_trainable_parameters(network).items()
        }
        self._frozen_entries = [
            (name, (~mask).to(device, torch.float32), self.master_weights[name] * mask.to(device))
            for name, mask in frozen_masks.items()
        ]
        self.network = network.move_to_device(device, dtype)
        self._compute_weights = list(list_trainable_parameters(network).values())
        self._accumulator = _create_gradient_accumulator(network, settings, device)
        self._gradients_by_name = dict(
            zip(self.master_weights, self._accumulator.parameter_gradients, strict=True)
        )
        self._optimizer = Optimizer(self.master_weights, settings)
        self._learning_rate = torch.zeros((), device=device)
        self._loss_scale = torch.ones((), device=device)
        self._is_fp16 = dtype == torch.float16
        if self._is_fp16:
            self._loss_scale.fill_(INITIAL_LOSS_SCALE)
        self._update_graph = GraphCache[None](device)

    def warm_up(
        self, dataset: TrainingDataset, indices: ExampleIndices, alignment_loss_weight: float
    ) -> None:
        """Compile and verify the GPU kernels and the reduction on one batch. No weight changes."""
        if self._learning_rate.is_cuda:
            self._compute_gradients(dataset, [indices], 0, alignment_loss_weight)
            self._verify_update_graph()
        if distributed.is_initialized() and os.environ.get(OVERLAP_VARIABLE) != "0":
            self.network.train()
            scale = self._loss_scale / int(dataset.lengths[indices, 1].sum())
            is_enabled = self._accumulator.enable_overlap(
                dataset, indices, scale, alignment_loss_weight
            )
            if not is_enabled and not distributed.get_rank():
                logger.warning(
                    "Summing gradients after the backward pass, because the overlapped reduction "
                    "failed its check."
                )

    def prefetch_batches(
        self, dataset: TrainingDataset, batches: Sequence[ExampleIndices], step: int
    ) -> None:
        self._accumulator.prefetch_batches(dataset, batches, self._derive_seed(step))

    def run_step(
        self,
        dataset: TrainingDataset,
        batches: Sequence[ExampleIndices],
        step: int,
        learning_rate: float,
        alignment_loss_weight: float,
    ) -> Tensor:
        """Update the weights once on all `batches`. Return this rank's summed word loss."""
        word_loss = self._compute_gradients(dataset, batches, step, alignment_loss_weight)
        self._learning_rate.fill_(learning_rate)
        self._update_graph.run_function("update", self._update_weights)
        return word_loss

    def get_state_dict(self) -> dict[str, Tensor]:
        state = {WEIGHT_PREFIX + name: weight for name, weight in self.master_weights.items()}
        if self._is_fp16:
            state["loss_scale"] = self._loss_scale
        return state | self._optimizer.state

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Load `state_dict`, which may be from another precision and may lack a loss scale."""
        for key, tensor in self.get_state_dict().items():
            tensor.copy_(state_dict.get(key, tensor) if key == "loss_scale" else state_dict[key])
        self._copy_master_to_network()

    def _derive_seed(self, step: int) -> int:
        return hash((self._settings.seed, step))

    def _compute_gradients(
        self,
        dataset: TrainingDataset,
        batches: Sequence[ExampleIndices],
        step: int,
        alignment_loss_weight: float,
    ) -> Tensor:
        self.network.train()
        if self._settings.optimizer == "sgd":
            normalizer = sum(map(len, batches))
        else:
            normalizer = sum(int(dataset.lengths[batch, 1].sum()) for batch in batches)
        scale, seed = self._loss_scale / normalizer, self._derive_seed(step)
        return self._accumulator.compute_gradients(
            dataset, batches, seed, scale, alignment_loss_weight
        )

    def _verify_update_graph(self) -> None:
        """Disable the graph of the update if its replay differs from an eager update."""
        tensors = [*self.get_state_dict().values(), self._accumulator.flat_gradient]
        initial_values = [tensor.to("cpu", copy=True) for tensor in tensors]

        def try_update(update: Callable[[], None], learning_rate: float) -> Tensor:
            self._learning_rate.fill_(learning_rate)
            update()
            weights = nn.utils.parameters_to_vector(self._compute_weights).detach()
            for tensor, value in zip(tensors, initial_values, strict=True):
                tensor.copy_(value)
            self._copy_master_to_network()
            return weights

        run_graph = partial(self._update_graph.run_function, "update", self._update_weights)
        try_update(run_graph, 0)
        if not try_update(run_graph, 1).allclose(
            try_update(self._update_weights, 1), equal_nan=True
        ):
            logger.warning("Updating weights in eager mode, because the graph's result differs.")
            self._update_graph.clear_graphs()
            self._update_graph.is_enabled = False

    def _update_weights(self) -> None:
        for name, trainable_mask, _ in self._frozen_entries:
            self._gradients_by_name[name].mul_(trainable_mask)
        flat_gradient, loss_scale = self._accumulator.flat_gradient, self._loss_scale
        gradient_norm = flat_gradient.dot(flat_gradient).sqrt() / loss_scale
        divisor = loss_scale * ((gradient_norm + 1e-6) / self._settings.clip_norm).clamp_min(1)
        is_overflow = (~gradient_norm.isfinite()).float() if self._is_fp16 else None
        self._optimizer.step(self._gradients_by_name, self._learning_rate, divisor, is_overflow)
        if is_overflow is not None:
            loss_scale *= torch.where(is_overflow.bool(), 0.5, LOSS_SCALE_GROWTH)
        for name, trainable_mask, frozen_values in self._frozen_entries:
            torch.addcmul(
                frozen_values,
                self.master_weights[name],
                trainable_mask,
                out=self.master_weights[name],
            )
        self._copy_master_to_network()

    @torch.no_grad()
    def _copy_master_to_network(self) -> None:
        torch._foreach_copy_([*self._compute_weights], [*self.master_weights.values()])


def _create_gradient_accumulator(
    network: Seq2SeqModel | PretrainedNetwork, settings: TrainingConfig, device: torch.device
) -> GradientAccumulator:
    if isinstance(network, PretrainedNetwork):
        return GradientAccumulator(PretrainedLoss(network, settings.label_smoothing))
    loss_function = TranslationLoss(network, settings.label_smoothing, settings.consistency or 0)
    word_dropout = settings.word_dropout or 0
    if device.type == "cuda":
        try:
            from nmtflow.training.cuda_graph_gradients import CudaGraphGradientAccumulator
        except ImportError as error:
            logger.warning("Training in eager mode, because Triton cannot be imported: %s", error)
        else:
            return CudaGraphGradientAccumulator(loss_function, word_dropout, settings.max_length)
    return GradientAccumulator(loss_function, word_dropout)
