import math

import numpy as np
import pytest

from nmtflow.data.dataset import ExampleArrays
from nmtflow.training.divergence import describe_divergence

# 64 equally frequent ids of 1,000: the unigram loss is 4.16, and the uniform loss 6.91.
DATASET = ExampleArrays(None, np.arange(64).reshape(-1, 1), None)


@pytest.mark.parametrize(
    ("step", "losses", "expected"),
    [
        (3, [8.6], None),
        (100, [6.0, 4.5], None),
        (5000, [5.0, 30.0, 2.0], None),
        (100, [16.0, 35.0, 9.0], "rose to 35.0"),
        (5000, [3.0, 4.2, 4.2], "unigram baseline is 4.2"),
    ],
)
def test_divergence_is_reported_only_for_exploded_or_collapsed_loss(step, losses, expected):
    validations = [{"loss": loss, "perplexity": math.exp(loss)} for loss in losses]
    history = {"step": step, "validations": validations, "loss_tokens": 0}
    description = describe_divergence(history, DATASET, 1000)
    assert expected in description if expected else description is None
