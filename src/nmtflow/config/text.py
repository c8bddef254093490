"""Config sections for text processing: tokenization, placeholders and politeness."""

from typing import Literal, get_args

from pydantic import Field

from nmtflow.config.base import BaseConfig, Proportion
from nmtflow.config.names import TokenizationScheme

CaseMode = Literal["feature", "inline", "kept"]
EntityType = Literal[
    "number", "measure", "money", "date", "day", "month", "year", "time", "hour",
    "url", "email", "code",
    "person", "title", "first_name", "initials", "middle_name", "last_name", "suffix",
    "location", "organization", "product",
]  # fmt: skip
NameType = Literal["person", "location", "organization", "product"]
DEFAULT_ENTITY_TYPES = {
    "number", "measure", "money", "date", "year", "time", "hour", "url", "email", "code",
    "person", "organization",
}  # fmt: skip


class LanguageConfig(BaseConfig):
    """The tokenization of one language."""

    scheme: TokenizationScheme = "auto"
    """The tokenization scheme. `auto` selects `chinese` for zh, `arabic` for ar, `subwords` for ja
    and ko, and `generic` for other languages.
    """
    compounds: bool | None = None
    """Split compounds with a model that is learned from the corpus. By default this is enabled for
    German and Dutch.
    """
    features: int = Field(0, ge=0)
    """The number of features per word in the corpus, written as `word￨feature￨feature`."""


class TextConfig(BaseConfig):
    """Tokenization, entity placeholders and politeness control."""

    source: LanguageConfig = LanguageConfig()
    """Configures the tokenization of the source language."""
    target: LanguageConfig = LanguageConfig()
    """Configures the tokenization of the target language."""
    entities: dict[EntityType, bool] = {}
    """Enables or disables entity types, as in `{location: true}`. [The manual](values.md) lists
    the types.
    """
    names: dict[NameType, str] = {}
    """Files of names by entity type. Each row holds a name and, optionally, its translation."""
    recogniser: str | None = None
    """A Hugging Face token-classification model that recognizes names instead of the recognizer
    that is learned from the corpus.
    """
    placeholder_share: Proportion = 0.8
    """The fraction of the training pairs with entities in which placeholders replace them."""
    term_share: Proportion = 0.1
    """The fraction of the training pairs in which placeholders replace ordinary words. This trains
    the model to apply dictionary terms.
    """
    phrase_share: Proportion = 0.05
    """The fraction of the training pairs from which a short phrase or a title is extracted as an
    additional example.
    """
    politeness: bool = True
    """Condition the model on the politeness of the target sentence, if the target language has a
    politeness classifier.
    """

    def get_entity_types(self) -> list[EntityType]:
        """Return the enabled entity types."""
        return [
            entity_type
            for entity_type in get_args(EntityType)
            if self.entities.get(entity_type, entity_type in DEFAULT_ENTITY_TYPES)
        ]
