"""A small deterministic corpus in English, German and French, for the demo and the tests."""

from importlib.resources import files
from random import Random
from string import Formatter
from typing import Any

import yaml

from nmtflow.corpus.stored_corpus import SentencePair
from nmtflow.utils.errors import UserError

SET_SIZES = {"train": 6000, "small": 2000, "dev": 150, "test": 200}
LANGUAGES = ("en", "de", "fr")
NOISE_PROBABILITY = 0.04
FREE_TRANSLATION_PROBABILITY = 0.25
"""Probability of using a template's free (non-literal) translation, if it has one."""


def generate_synthetic_pairs(
    set_name: str, source_language: str, target_language: str
) -> list[SentencePair]:
    if set_name not in SET_SIZES or not {source_language, target_language} <= set(LANGUAGES):
        raise UserError(
            f"synthetic:{set_name} for {source_language}-{target_language} does not exist. Valid "
            f"sets: {', '.join(SET_SIZES)}. Valid languages: {', '.join(LANGUAGES)}."
        )
    grammar = yaml.safe_load(files("nmtflow.corpus").joinpath("synthetic.yaml").read_text("utf-8"))
    rng = Random(set_name)
    sentences = [_generate_sentence(grammar, rng) for _ in range(SET_SIZES[set_name])]
    pairs = [(sentence[source_language], sentence[target_language]) for sentence in sentences]
    if set_name in ("dev", "test"):
        return pairs
    return [
        _corrupt_pair(pair, pairs, rng) if rng.random() < NOISE_PROBABILITY else pair
        for pair in pairs
    ]


def _generate_sentence(grammar: dict[str, Any], rng: Random) -> dict[str, str]:
    template = rng.choice(grammar["templates"])
    slots = [slot for _, slot, _, _ in Formatter().parse(template["en"][0]) if slot]
    slot_values = {
        slot: _generate_slot_values(slot.rstrip("2"), grammar["words"], rng) for slot in slots
    }
    is_free = rng.random() < FREE_TRANSLATION_PROBABILITY
    sentence = {}
    for index, language in enumerate(LANGUAGES):
        text = template[language][-1 if is_free else 0].format_map(
            {slot: values[index] for slot, values in slot_values.items()}
        )
        sentence[language] = text[0].upper() + text[1:]
    return sentence


def _generate_slot_values(slot: str, words: dict[str, list[Any]], rng: Random) -> list[str]:
    """Return a random value for `slot` in each of LANGUAGES."""
    if slot == "count":
        number = rng.choice([rng.randint(2, 99), rng.randint(100, 99_999)])
        return [f"{number:,}".replace(",", separator) for separator in (",", ".", "\u202f")]
    if slot == "price":
        euros, cents = rng.randint(1, 999), rng.randint(0, 99)
        return [f"€{euros}.{cents:02}", *[f"{euros},{cents:02} €"] * 2]
    if slot == "url":
        return [f"https://example.org/{rng.choice(words['syllable'])}?id={rng.randint(1, 999)}"] * 3
    if slot == "name":
        return ["".join(rng.sample(words["syllable"], 3)).title()] * 3
    if slot == "compound":
        modifier_en, modifier_de, modifier_fr = rng.choice(words["modifier"])
        head_en, head_de, head_fr = rng.choice(words["head"])
        return [
            f"the {modifier_en} {head_en}",
            f"die {modifier_de}{head_de.lower()}",
            f"la {head_fr} {modifier_fr}",
        ]
    return list(rng.choice(words[slot]))


def _corrupt_pair(pair: SentencePair, all_pairs: list[SentencePair], rng: Random) -> SentencePair:
    source, target = pair
    noisy_pairs = [(source, ""), (source, source), (source, rng.choice(all_pairs)[1]), all_pairs[0]]
    return rng.choice([*noisy_pairs, (source, " ".join([target] * 6))])
