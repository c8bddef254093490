"""Selection among a term's dictionary translations with a language model (section 8.1.1)."""

from collections.abc import Mapping, Sequence

from nmtflow.decoding.shallow_fusion import ShallowFusionConfig
from nmtflow.lm.estimate import make_lm_tokenizer
from nmtflow.text.locale_data import capitalize_first_letter
from nmtflow.text.postprocessing import Hypothesis, render_hypothesis
from nmtflow.text.preprocessing import Segment
from nmtflow.text.processor import TARGET, TextProcessor


class TermCandidateSelector:
    def __init__(
        self,
        text_processor: TextProcessor,
        fusion_config: ShallowFusionConfig,
        dictionary: Mapping[str, Sequence[str]],
    ) -> None:
        self._text_processor = text_processor
        self._fusion_config = fusion_config
        self._tokenize = make_lm_tokenizer(text_processor)
        self._candidates_by_term = {
            term.lower(): candidates
            for term, candidates in dictionary.items()
            if len(candidates) > 1
        }

    def select_candidates(self, line: str, segment: Segment, hypothesis: Hypothesis) -> None:
        """Set each term in `segment.values` to the candidate that the language model prefers.

        A candidate is scored in the rendered text of `hypothesis`.
        """
        language = self._text_processor.languages[TARGET].code
        for placeholder, position in segment.get_placeholder_indices().items():
            default_value = segment.placeholder_values[placeholder]
            candidates = self._candidates_by_term.get(
                line[slice(*segment.token_spans[position])].lower(), []
            )
            # Any other value comes from the per-sentence terms, which override the dictionary.
            if candidates and candidates[0].lower() == default_value.lower():
                scores = {}
                for candidate in candidates:
                    cased_candidate = (
                        candidate
                        if default_value == candidates[0]
                        else capitalize_first_letter(language, candidate)
                    )
                    segment.placeholder_values[placeholder] = cased_candidate
                    words = self._tokenize(
                        render_hypothesis(self._text_processor, line, segment, hypothesis).text
                    )
                    scores[cased_candidate] = (
                        self._fusion_config.model.score_sentence(words)
                        - self._fusion_config.mean_log_prob
                    ).sum()
                segment.placeholder_values[placeholder] = max(scores, key=scores.__getitem__)
