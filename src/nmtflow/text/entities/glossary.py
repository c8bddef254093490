"""Lookup of glossary entries (terms or names) in text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import compress, count

from nmtflow.corpus.term_tokens import find_token_spans, split_term
from nmtflow.text.entities.entity import Entity
from nmtflow.text.word_cache import build_line_filter


class Glossary:
    """Matches whole words after normalization.

    Terms other than acronyms ignore case; names require their capitals.
    """

    def __init__(self, entity_type: str, entries: Mapping[str, str]) -> None:
        self.entity_type = entity_type
        self._entries: dict[tuple[str, ...], list[tuple[tuple[str, ...], str]]] = defaultdict(list)
        self._entry_lengths: dict[str, set[int]] = defaultdict(set)
        self._first_tokens: dict[str, set[str]] = defaultdict(set)
        self._may_have_entry = build_line_filter(self._starts_entry)
        for source, target in entries.items():
            if tokens := split_term(source):
                key = tuple(token.lower() for token in tokens)
                self._entries[key].append((tokens, target))
                self._entry_lengths[key[0]].add(len(key))
                self._first_tokens[key[0]].add(tokens[0])

    def find_entities(self, line: str) -> Iterator[Entity]:
        """Yield candidate entities in text order, longest first at the same start."""
        if not self._may_have_entry(line):
            return
        tokens, spans = split_term(line), find_token_spans(line)
        lowercased = list(map(str.lower, tokens))
        for start in compress(count(), map(self._entry_lengths.__contains__, lowercased)):
            for length in sorted(self._entry_lengths[lowercased[start]], reverse=True):
                line_tokens = tokens[start : start + length]
                entries = self._entries.get(tuple(lowercased[start : start + length]), [])
                for entry, target in sorted(entries, key=lambda entry: entry[0] != line_tokens):
                    if all(map(self._matches_case, entry, line_tokens)):
                        span = spans[start][0], spans[start + len(entry) - 1][1]
                        value = _restore_acronym(target, entry, line_tokens)
                        yield Entity(self.entity_type, *span, value)

    def _starts_entry(self, word: str) -> bool:
        return any(
            self._matches_case(first_token, token)
            for token in split_term(word)
            for first_token in self._first_tokens.get(token.lower(), ())
        )

    def _matches_case(self, entry_token: str, line_token: str) -> bool:
        case_sensitive_part = entry_token[1:] if self.entity_type == "term" else entry_token
        return (
            entry_token == line_token
            or line_token.isupper()
            or case_sensitive_part == case_sensitive_part.lower()
        )


def _restore_acronym(target: str, entry: tuple[str, ...], line_tokens: tuple[str, ...]) -> str:
    """Return `target`, in capitals if the entry copies in lowercase what the line has in capitals.

    An entry such as `covid-19,covid-19` protects the term from translation and prescribes no case.
    """
    is_copied = target.islower() and split_term(target) == entry
    return target.upper() if is_copied and "".join(line_tokens).isupper() else target
