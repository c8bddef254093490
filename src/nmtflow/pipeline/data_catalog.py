"""The datasets and corpora of one language pair's config, by the names that wildcards use.

A set is named by its config path (`dev`, `test.news`, `adapted.legal.dev`), or is
`holdout.dev`, `holdout.test`, `<set>@reverse` or `<post-editor>@<set>`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, get_args

from pydantic import BaseModel

from nmtflow.config.data import CorpusConfig, DatasetConfig, MixConfig, TestSetConfig
from nmtflow.config.experiment import PairConfig
from nmtflow.config.names import split_language_pair
from nmtflow.config.text import EntityType, TextConfig
from nmtflow.utils.errors import UserError

Languages = tuple[str, str]


def dump_settings(section: BaseModel, **options: Any) -> dict[str, Any]:
    """Omit the settings left at a default of None, so that adding one changes no cache key."""
    fields = type(section).model_fields
    values = section.model_dump(mode="json", **options)
    return {
        name: value
        for name, value in values.items()
        if value is not None or fields[name].default is not None
    }


@dataclass(frozen=True)
class CorpusGroup:
    """Corpora that are cleaned alike and mixed into one."""

    name: str
    """`R`, `domain@<config path>`, or `text@<config path>` for text in one language."""
    config_path: str
    corpora: dict[str, CorpusConfig]
    languages: Languages
    held_out_sets: list[str]
    mix: MixConfig = field(default_factory=MixConfig)
    holdout_shares: dict[str, float] = field(default_factory=dict)

    @property
    def is_monolingual(self) -> bool:
        return self.languages[0] == self.languages[1]

    @property
    def suffix(self) -> str:
        return "".join(self.name.partition("@")[1:])

    @property
    def qualified_names(self) -> dict[str, str]:
        """Each corpus's name, and its name among all the groups."""
        return {name: name + self.suffix for name in sorted(self.corpora)}


class DataCatalog:
    def __init__(self, pair: str, settings: PairConfig) -> None:
        self.pair, self.settings, self.languages = pair, settings, split_language_pair(pair)
        self.datasets: dict[str, tuple[DatasetConfig, Languages]] = {}
        """By config path. Text in one language is read as a corpus with it on both sides."""
        self.groups: dict[str, CorpusGroup] = {}
        self.sets_with_references: dict[str, str] = {}
        """By test set name: the sets that may have more than one reference."""

        self.dev_set = self.add_dataset("dev", settings.dev) or "holdout.dev"
        tests = self.add_test_sets("test", settings.test) or {"holdout": "holdout.test"}
        self.held_out_sets = [self.dev_set, *tests.values()]
        self.test_sets = tests | self.add_test_sets("evaluate", settings.evaluate)
        shares = {
            role: settings.holdout.share
            for role in ("dev", "test")
            if f"holdout.{role}" in self.held_out_sets
        }
        self.add_group(
            CorpusGroup(
                "R",
                "corpora",
                settings.corpora,
                self.languages,
                self.held_out_sets,
                settings.mix,
                shares,
            )
        )
        self.add_text("forward_translate", settings.forward_translate, 0, self.held_out_sets)
        self.add_text("back_translate", settings.back_translate, 1, self.held_out_sets)

    def add_dataset(self, config_path: str, dataset: DatasetConfig | None) -> str | None:
        """Return the name of the set, or None without a `dataset`."""
        if dataset:
            self.datasets[config_path] = dataset, self.languages
        return config_path if dataset else None

    def add_test_sets(
        self, config_path: str, test_sets: dict[str, TestSetConfig]
    ) -> dict[str, str]:
        """Return {test set name: set}, sorted by name."""
        sets = {name: f"{config_path}.{name}" for name in sorted(test_sets)}
        for name, test_set in test_sets.items():
            self.add_dataset(sets[name], test_set)
            if test_set.references or test_set.path.startswith("sacrebleu:"):
                self.sets_with_references[name] = sets[name]
        return sets

    def add_group(self, group: CorpusGroup) -> None:
        self.groups[group.name] = group
        for name, corpus in group.corpora.items():
            self.datasets[f"{group.config_path}.{name}"] = corpus, group.languages

    def add_text(
        self, config_path: str, texts: dict[str, CorpusConfig], side: int, held_out_sets: list[str]
    ) -> None:
        """Add text in the source language (`side` 0) or the target language (1)."""
        languages = self.languages[side], self.languages[side]
        self.add_group(
            CorpusGroup(f"text@{config_path}", config_path, texts, languages, held_out_sets)
        )

    def find_corpus(self, qualified_name: str) -> tuple[CorpusGroup, str, CorpusConfig]:
        """Return the corpus's group, its config path and its settings."""
        name = qualified_name.partition("@")[0]
        suffix = qualified_name.removeprefix(name)
        group = next(group for group in self.groups.values() if group.suffix == suffix)
        return group, f"{group.config_path}.{name}", group.corpora[name]

    def get_text_settings(self, corpus: str) -> tuple[Languages, TextConfig]:
        """Return the languages and text settings that a training corpus is prepared with."""
        text, target = self.settings.text, self.languages[1]
        if corpus == "R@reverse":
            changes = {"source": text.target, "target": text.source, "names": {}}
            return self.languages[::-1], text.model_copy(update=changes)
        if corpus.startswith("R@"):
            # A post-editor has no placeholders: an entity occurs twice in its input, and may be
            # what needs correcting.
            side = text.target.model_copy(update={"features": 0})
            return (target, target), TextConfig(
                source=side,
                target=side,
                entities=dict.fromkeys(get_args(EntityType), False),
                term_share=0,
                phrase_share=0,
                politeness=False,
            )
        return self.languages, text

    @contextmanager
    def prefix_errors(self, config_path: str) -> Iterator[None]:
        """Prefix the message of a UserError with its position in the config."""
        try:
            yield
        except UserError as error:
            raise UserError(f"pairs.{self.pair}.{config_path}: {error}") from None
