from types import SimpleNamespace

import pytest
import torch
from random_models import build_model

from nmtflow.training.initialization import copy_initial_weights


def initialize_student(teacher, **overrides):
    weights = {name: weight.numpy() for name, weight in teacher.network.state_dict().items()}
    student = build_model(seed=1, **overrides).network
    copy_initial_weights(SimpleNamespace(weights=weights, settings=teacher.settings), student)
    return student


@pytest.mark.parametrize("teacher_indices", [[0], [0, 4], [0, 2, 4], [0, 1, 2, 3, 4]])
def test_evenly_spaced_layers_are_copied(teacher_indices):
    teacher = build_model(decoder_layers=5)
    student = initialize_student(teacher, decoder_layers=len(teacher_indices))
    for layer, index in zip(student.decoder, teacher_indices, strict=True):
        torch.testing.assert_close(layer.state_dict(), teacher.network.decoder[index].state_dict())
    torch.testing.assert_close(student.words.weight, teacher.network.words.weight)


@torch.no_grad()
def test_narrower_feed_forward_layers_drop_the_units_without_effect():
    teacher = build_model(feed_forward=64)
    for layer in [*teacher.network.encoder, *teacher.network.decoder]:
        layer.feed_forward.output.weight[:, ::2] = 0
    student = initialize_student(teacher, feed_forward=32)
    source, decoder_input_ids = torch.randint(8, 70, (2, 3, 6, 1))
    expected = teacher.network(source, decoder_input_ids, True)
    torch.testing.assert_close(student(source, decoder_input_ids, True), expected)
