"""Adapt a domain corpus's typography to a vocabulary that was learned without it."""

from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.text.special_tokens import escape_reserved
from nmtflow.text.vocabulary import Vocabulary

ASCII_REPLACEMENTS = {"’‘": "'", "\u00a0\u202f\u2009": " ", "«»“”„": '"', "‐‑–—": "-", "…": "..."}


def replace_unknown_typography(
    corpus: StoredCorpus, vocabulary: Vocabulary, output_corpus: StoredCorpus
) -> None:
    """Replace each typographic character missing from the target vocabulary with its ASCII form.

    Otherwise the model would have to generate it as up to seven byte and digit tokens, which it
    cannot learn from a small corpus.
    """
    target_characters = set("".join(vocabulary.pieces[: vocabulary.target_size]))
    table = {
        ord(character): replacement
        for characters, replacement in ASCII_REPLACEMENTS.items()
        for character in characters
        if not target_characters.issuperset(escape_reserved(character))
    }
    output_corpus.save_pairs(
        ((source, target.translate(table)) for source, target in corpus.iter_pairs()),
        corpus.load_repeats(),
    )
