"""What a model's history.json shows: its losses, why training stopped, and whether more helps."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

RECENT_FRACTION = 0.25
"""The trend is measured over at least this final fraction of the steps."""
MIN_BLEU_GAIN, MIN_PERPLEXITY_CHANGE = 0.5, 0.02
"""A smaller gain in BLEU, or relative change in perplexity, counts as no change."""


class TrainingAdvice(NamedTuple):
    trend: str
    """`improving`, `converged`, `overfitting` or `unknown`."""
    title: str
    explanation: str


@dataclass(frozen=True)
class TrainingHistory:
    values: dict[str, Any]
    """The contents of history.json."""
    config_path: str
    """The model's section in the config, such as `students.small`."""

    @property
    def validations(self) -> list[dict[str, Any]]:
        return list(self.values["validations"])

    def list_training_losses(self) -> list[tuple[float, float]]:
        """Return (epoch, mean loss per subword since the previous entry)."""
        if self.validations:
            return [(result["epoch"], result["loss"]) for result in self.validations]
        values = self.values
        # An earlier release recorded only the final totals.
        totals = values.get("cumulative_losses") or [
            (values["epoch"], values["loss_sum"], values["loss_tokens"])
        ]
        return [
            (epoch, (loss_sum - previous_sum) / (token_count - previous_count))
            for (_, previous_sum, previous_count), (epoch, loss_sum, token_count) in pairwise(
                [(0, 0, 0), *totals]
            )
        ]

    def list_dev_losses(self) -> list[tuple[float, float]]:
        """Return (epoch, loss per subword), in the unit of the training loss."""
        return [(result["epoch"], math.log(result["perplexity"])) for result in self.validations]

    def list_saved_validations(self) -> list[dict[str, Any]]:
        """Return the validations whose checkpoints were averaged into the model."""
        steps = self.values.get("steps", ())
        return [result for result in self.validations if result["step"] in steps]

    def describe_stop_reason(self) -> str:
        if limits := self._get_reached_limits():
            settings = " and ".join(f"{name} = {value:,}" for name, value in limits.items())
            return f"Training stopped at the limit {settings}."
        count = self.values["settings"]["patience"]
        return (
            f"Training stopped early, after {count} validation{'s' * (count > 1)} that improved "
            f"neither BLEU nor perplexity ({self.config_path}.patience)."
        )

    def build_advice(self) -> TrainingAdvice:
        """Return whether longer training is likely to help, judged by the last validations."""
        validations, limits = self.validations, " and ".join(self._get_reached_limits())
        if len(validations) < 2:
            explanation = (
                f"There was only one validation. Raise {limits} to get a curve."
                if validations
                else f"There is no dev set. Set {self.config_path}.dev to measure the progress."
            )
            return TrainingAdvice("unknown", "The trend is unknown", explanation)
        last_earlier_step = (1 - RECENT_FRACTION) * validations[-1]["step"]
        split = max(1, sum(result["step"] <= last_earlier_step for result in validations))
        perplexities = [result["perplexity"] for result in validations]
        bleu_scores = [result["bleu"] for result in validations]
        bleu_gain = max(bleu_scores[split:]) - max(bleu_scores[:split])
        perplexity_change = min(perplexities[split:]) / min(perplexities[:split]) - 1
        changes = (
            f"After epoch {validations[split - 1]['epoch']:.3g}, the best dev BLEU changed by "
            f"{bleu_gain:+z.1f} and the best dev perplexity by {perplexity_change:+z.0%}."
        )
        if limits and (bleu_gain >= MIN_BLEU_GAIN or perplexity_change <= -MIN_PERPLEXITY_CHANGE):
            explanation = f"The model was still improving. {changes} Raise {limits}."
            return TrainingAdvice("improving", "Train longer", explanation)
        best = min(validations, key=lambda result: result["perplexity"])
        perplexity_rise = perplexities[-1] / best["perplexity"] - 1
        if perplexity_rise >= MIN_PERPLEXITY_CHANGE and validations[-1]["loss"] < best["loss"]:
            explanation = (
                f"The model overfits: after epoch {best['epoch']:.3g}, dev perplexity rose by "
                f"{perplexity_rise:.0%} while the training loss fell. Add data, or raise "
                f"{self.config_path}.dropout."
            )
            return TrainingAdvice("overfitting", "Do not train longer", explanation)
        if not limits:
            return TrainingAdvice("converged", "Do not train longer", "The model has converged.")
        if self.values["settings"].get("schedule") == "linear":
            changes += " The learning rate also decayed to zero, which flattens any curve."
        return TrainingAdvice("converged", "Longer training gains little", changes)

    def _get_reached_limits(self) -> dict[str, int]:
        """Return the limits that ended training, by config path; none after early stopping."""
        settings, limits = self.values["settings"], {}
        # Fine-tuning for `steps` sets both `max_steps` and `epochs` to that number.
        is_fine_tuning = "further" in self.values
        if self.values["step"] == settings["max_steps"]:
            limits["steps" if is_fine_tuning else "max_steps"] = settings["max_steps"]
        if self.values["epoch"] >= settings["epochs"] and "steps" not in limits:
            limits["epochs"] = settings["epochs"]
        return {f"{self.config_path}.{name}": value for name, value in limits.items()}
