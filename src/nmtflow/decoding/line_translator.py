"""Translation of lines, with a second search where terms or politeness require one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nmtflow.corpus.annotations import FEATURE_SEPARATOR
from nmtflow.decoding.batching import SearchFunction, SearchRequest
from nmtflow.decoding.search import BeamSearchConfig
from nmtflow.decoding.shallow_fusion import ShallowFusionConfig
from nmtflow.decoding.term_selection import TermCandidateSelector
from nmtflow.text import politeness as politeness_rules
from nmtflow.text.aligned_text import AlignedText, Span, apply_edits
from nmtflow.text.entities.glossary import Glossary
from nmtflow.text.placeholders import TERM_TYPE
from nmtflow.text.politeness import Politeness
from nmtflow.text.postprocessing import Hypothesis, render_hypothesis
from nmtflow.text.preprocessing import Segment
from nmtflow.text.processor import TARGET, TextProcessor
from nmtflow.text.request import LineRequest, TranslationOptions

Terms = Mapping[str, str]
HypothesesBySegment = dict[int, list[Hypothesis]]
"""The hypotheses of each segment that needs the model, keyed by `id(segment)`."""


@dataclass(frozen=True)
class Translation:
    text: str
    score: float
    """The log-probability per subword, normalized with the length penalty."""
    alignment: list[tuple[Span, Span]]
    """The (source, target) character spans of each word of `text`. Empty unless requested."""


class Line(NamedTuple):
    text: str
    terms: Terms | None
    politeness: Politeness


class TranslationBatch(NamedTuple):
    """Lines together with all the options that a worker needs to translate them."""

    lines: Sequence[Line]
    search_config: BeamSearchConfig
    return_alignment: bool = False
    split_sentences: bool = True
    return_features: bool = False


@dataclass
class LineTranslator:
    text_processor: TextProcessor
    run_search: SearchFunction
    max_length: int
    dictionary: Mapping[str, Sequence[str]]
    """The candidate translations of each term."""
    fusion: ShallowFusionConfig | None

    def __post_init__(self) -> None:
        default_translations = {term: candidates[0] for term, candidates in self.dictionary.items()}
        self._glossaries = (
            [Glossary(TERM_TYPE, default_translations)] if default_translations else []
        )
        if self.fusion:
            self._term_selector = TermCandidateSelector(
                self.text_processor, self.fusion, self.dictionary
            )

    def __call__(self, batch: TranslationBatch) -> list[list[Translation]]:
        return self.translate_requests(list(self.build_requests(batch)), batch)

    def translate_requests(
        self, requests: list[LineRequest], batch: TranslationBatch
    ) -> list[list[Translation]]:
        """Return the n-best translations of each request.

        A request is searched again with term placeholders if any translation lacks one of its
        terms.
        """
        n_best = batch.search_config.n_best
        # A placeholder hides a term's gender and sense, so the first search does not use one.
        unconstrained = [request.copy_without_glossaries() or request for request in requests]
        hypotheses = self._search_requests(unconstrained, batch)
        n_best_lists = [
            list(_assemble_n_best(request, hypotheses, n_best)) for request in unconstrained
        ]
        retry_requests = {
            index: request
            for index, request in enumerate(requests)
            if request is not unconstrained[index]
            and not all(
                request.contains_all_terms(candidate.text) for candidate, _ in n_best_lists[index]
            )
        }
        hypotheses = self._search_requests(list(retry_requests.values()), batch)
        for index, request in retry_requests.items():
            n_best_lists[index] = list(_assemble_n_best(request, hypotheses, n_best))
        return [
            _remove_duplicates(_build_translation(*candidate, batch) for candidate in candidates)
            for candidates in n_best_lists
        ]

    def build_requests(self, batch: TranslationBatch) -> Iterator[LineRequest]:
        """Yield the preprocessed request of each line of `batch`."""
        distinct_terms = {id(line.terms): line.terms for line in batch.lines if line.terms}
        glossaries = {key: [Glossary(TERM_TYPE, terms)] for key, terms in distinct_terms.items()}
        for text, terms, mode in batch.lines:
            options = TranslationOptions(
                [*glossaries.get(id(terms), ()), *self._glossaries], mode, batch.split_sentences
            )
            yield LineRequest(self.text_processor, text, options, self.max_length)

    def _search_requests(
        self, requests: list[LineRequest], batch: TranslationBatch
    ) -> HypothesesBySegment:
        """Search all segments of `requests`, then enforce politeness and select term candidates."""
        items = [
            (segment, request)
            for request in requests
            for segment in request.segments
            if segment.encoded
        ]
        hypotheses = self._search_segments(items, batch)
        # The opposite register's words are banned only after a violation, because they can be
        # ambiguous: German "sie" also means "she".
        for mode in politeness_rules.POLITENESS_TOKENS:
            violations = [
                (segment, request)
                for segment, request in items
                if request.options.politeness == mode
                and self._violates_politeness(segment, request, hypotheses[id(segment)][0])
            ]
            if violations:
                banned_ids = self._find_opposite_register_ids(mode)
                hypotheses |= self._search_segments(violations, batch, banned_ids)
        if self.fusion:
            for segment, request in items:
                self._term_selector.select_candidates(
                    request.source.text, segment, hypotheses[id(segment)][0]
                )
        return hypotheses

    def _search_segments(
        self,
        items: list[tuple[Segment, LineRequest]],
        batch: TranslationBatch,
        banned_ids: tuple[int, ...] = (),
    ) -> HypothesesBySegment:
        if not items:
            return {}
        sources = [segment.encoded for segment, _ in items if segment.encoded]
        needs_attention = [
            batch.return_alignment or request.needs_alignment() for _, request in items
        ]
        hypotheses = self.run_search(
            SearchRequest(sources, needs_attention, batch.search_config, banned_ids)
        )
        return dict(zip((id(segment) for segment, _ in items), hypotheses, strict=True))

    def _violates_politeness(
        self, segment: Segment, request: LineRequest, hypothesis: Hypothesis
    ) -> bool:
        source = request.source.text
        language = self.text_processor.languages[TARGET].code
        text = render_hypothesis(self.text_processor, source, segment, hypothesis).text
        segment_source = source[slice(*segment.span)]
        return politeness_rules.violates_politeness(
            text, language, request.options.politeness, segment_source
        )

    def _find_opposite_register_ids(self, mode: Politeness) -> tuple[int, ...]:
        pieces_by_id = self.text_processor.vocabulary.get_word_initial_target_pieces()
        language = self.text_processor.languages[TARGET].code
        return tuple(
            token_id
            for token_id, piece in pieces_by_id.items()
            if politeness_rules.is_opposite_register(piece, language, mode)
        )


def _assemble_n_best(
    request: LineRequest, hypotheses: HypothesesBySegment, n_best: int
) -> Iterator[tuple[AlignedText, float]]:
    """Yield up to `n_best` translations of `request`, with length-weighted mean scores.

    The nth translation combines the nth hypothesis of each segment, or its last one if it has
    fewer.
    """
    n_best_lists = [hypotheses.get(id(segment), []) for segment in request.segments]
    for rank in range(min(n_best, max([1, *map(len, n_best_lists)]))):
        selected = [
            n_best_list[min(rank, len(n_best_list) - 1)] if n_best_list else None
            for n_best_list in n_best_lists
        ]
        scores_and_lengths = [
            (hypothesis.score, len(hypothesis.ids)) for hypothesis in selected if hypothesis
        ]
        total_length = sum(length for _, length in scores_and_lengths)
        score = sum(mean * length for mean, length in scores_and_lengths) / max(1, total_length)
        yield request.assemble_translation(selected), score


def _remove_duplicates(translations: Iterable[Translation]) -> list[Translation]:
    """Keep the first translation with each text. Different token sequences can spell one text."""
    translations_by_text: dict[str, Translation] = {}
    for translation in translations:
        translations_by_text.setdefault(translation.text, translation)
    return list(translations_by_text.values())


def _build_translation(aligned: AlignedText, score: float, batch: TranslationBatch) -> Translation:
    links = (
        [(word.source_span, word.target_span) for word in aligned.words]
        if batch.return_alignment
        else []
    )
    return Translation(
        _format_with_features(aligned) if batch.return_features else aligned.text, score, links
    )


def _format_with_features(aligned: AlignedText) -> str:
    """Return the text with features after each space-separated token: those of its first word."""
    features_by_end: dict[int, tuple[str, ...]] = {}
    for word in aligned.words:
        end = aligned.text.find(" ", word.target_span[0])
        features_by_end.setdefault(len(aligned.text) if end < 0 else end, word.features)
    edits = [
        (end, end, "".join(FEATURE_SEPARATOR + value for value in features_by_end[end]))
        for end in sorted(features_by_end)
    ]
    return apply_edits(aligned.text, edits)
