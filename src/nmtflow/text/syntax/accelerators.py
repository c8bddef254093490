"""Keyboard accelerators of user interface labels: `_File`, `E&xit`, `~Open`."""

import re
from collections.abc import Collection
from typing import NamedTuple, Self

from nmtflow.text.aligned_text import AlignedText, apply_edits, mask_spans
from nmtflow.text.syntax.verbatim import find_verbatim_spans

MAX_LABEL_LENGTH = 80
_MARKER = re.compile(r"[_&~](?=[^\W\d_])")
_LETTERS = r"[^\W\d_]"
_MARKED_WORD = re.compile(
    rf"(?<![^\s(\"'“«-])({_LETTERS}*)[_&~]({_LETTERS}+)(?![\w@=/&(]|[.:]\w)",
)
_PLAIN_WORD = re.compile(rf"(?<![^\s(\"'“„«]){_LETTERS}[^\s\d_/@]*+(?!\S)")
_UNSPACED_LETTER = re.compile("[\u2e80-\ud7ff]")


class Accelerator(NamedTuple):
    """A label from which the accelerator's marker is removed."""

    text: str
    marker: str
    position: int

    @classmethod
    def from_label(cls, label: str, ordinary_words: Collection[str]) -> Self | None:
        """Return the accelerator of `label`, if it has one. `ordinary_words` are lowercased."""
        if len(label) > MAX_LABEL_LENGTH or not _MARKER.search(label):
            return None
        text = mask_spans(label, find_verbatim_spans(label), "0")
        match = _MARKED_WORD.search(text)
        if not match or len(_MARKER.findall(text)) > 1:
            return None
        prefix, suffix = match.groups()
        word = prefix + suffix
        if prefix:
            # These are names or identifiers: AT&T, user_id, file_name.
            is_compound = word.islower() and all(
                len(part) > 2 and part in ordinary_words for part in (prefix, suffix)
            )
            is_accelerator = suffix.islower() and word.lower() in ordinary_words and not is_compound
        else:
            is_accelerator = word[0].isupper() or word in ordinary_words
        position = match.end(1)
        if not is_accelerator:
            return None
        return cls(apply_edits(label, [(position, position + 1, "")]), label[position], position)

    def restore_translation(self, translation: AlignedText) -> AlignedText:
        """Mark the same letter in `translation` if it has one, or else its first letter."""
        text, key = translation.text, self.text[self.position]
        words = _PLAIN_WORD.finditer(mask_spans(text, find_verbatim_spans(text), "0"))
        candidates = [
            (text[position].lower() != key.lower(), position > word.start(), position)
            for word in words
            for position in range(*word.span())
            if text[position].isalpha() and not _UNSPACED_LETTER.match(text[position])
        ]
        if candidates:
            position, insertion = min(candidates)[2], self.marker
        else:
            # Chinese, Japanese and Korean labels append the key, since no key types their letters.
            position = len(text.rstrip(" .…:：?!。"))
            insertion = f"({self.marker}{key.upper()})"
        result = translation.copy_with_edits([(position, position, insertion)])
        return result.copy_with_source_edits([(self.position, self.position, self.marker)])
