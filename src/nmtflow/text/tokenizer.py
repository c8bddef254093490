"""The reversible tokenizer (Crego et al., 2016, section 4.1).

`(Hello, you)` becomes `(￭ Hello ￭, you ￭)`. A chunk is a substring between two spaces.
"""

from collections.abc import Callable, Iterable, Sequence

from nmtflow.config.names import TokenizationScheme, get_base_language
from nmtflow.text import schemes
from nmtflow.text.compounds import CompoundSplitter
from nmtflow.text.special_tokens import JOINER, escape_reserved, get_surface_form, unescape_reserved
from nmtflow.text.word_cache import WordCache

_JOINER_ON_LEFT, _JOINER_ON_RIGHT = f"{JOINER} ", f" {JOINER}"
_escape_cached = WordCache(escape_reserved).__getitem__


class Tokenizer:
    def __init__(
        self,
        language: str,
        scheme: TokenizationScheme = "auto",
        compound_splitter: CompoundSplitter | None = None,
        base_language: str | None = None,
    ) -> None:
        """`base_language` selects the rules of Moses. It defaults to that of `language`."""
        self.language = language
        self.base_language = base_language or get_base_language(language)
        self.scheme = schemes.resolve_scheme(scheme, language)
        self.compound_splitter = compound_splitter
        self._chunk_cache = WordCache(self._tokenize_chunk)

    def tokenize_to_string(self, line: str) -> str:
        """Return the tokens of `line`, joined by spaces."""
        if self.scheme == "moses":
            chunks = schemes.split_moses(line, self.base_language)
            return " ".join(map(self._annotate_joiners, chunks))
        return " ".join(map(self._chunk_cache.__getitem__, filter(None, line.split(" "))))

    def build_batch_tokenizer(
        self, postprocess: Callable[[str], str] = str
    ) -> Callable[[bytes], bytes]:
        """Return a function that applies `tokenize_to_string`, then `postprocess`, to UTF-8 lines.

        It takes many newline-separated lines per call and needs one cache lookup per chunk.
        """
        if self.scheme == "moses":
            return lambda text: "\n".join(
                postprocess(self.tokenize_to_string(line)) for line in text.decode().split("\n")
            ).encode()

        def tokenize_chunk(chunk: bytes) -> bytes:
            if not self.compound_splitter and chunk.isalpha() and chunk.islower():
                return chunk
            return postprocess(self._tokenize_chunk(chunk.decode())).encode()

        tokenize_chunk_cached = WordCache(tokenize_chunk).__getitem__

        def tokenize_lines(text: bytes) -> bytes:
            lines = text.split(b"\n")
            return b"\n".join(
                [
                    b" ".join(map(tokenize_chunk_cached, filter(None, line.split(b" "))))
                    for line in lines
                ]
            )

        return tokenize_lines

    def __call__(self, line: str) -> list[str]:
        return self.tokenize_to_string(line).split()

    def _tokenize_chunk(self, chunk: str) -> str:
        return self._annotate_joiners(schemes.SPLITTER_BY_SCHEME[self.scheme](chunk))

    def _annotate_joiners(self, parts: Sequence[str]) -> str:
        """Split compounds in `parts`, escape them, and join them with joiners and spaces."""
        if self.compound_splitter:
            parts = [piece for part in parts for piece in self.compound_splitter.split_word(part)]
        left = parts[0]
        annotated = left if left.isalnum() else _escape_cached(left)
        for right in parts[1:]:
            # Attach the joiner to punctuation rather than to a word, and to a word rather than to a
            # number.
            is_joiner_on_left = right[0].isalnum() and not left[-1].isdigit()
            annotated += (_JOINER_ON_LEFT if is_joiner_on_left else _JOINER_ON_RIGHT) + (
                right if right.isalnum() else _escape_cached(right)
            )
            left = right
        return annotated


def detokenize(tokens: Iterable[str]) -> str:
    return detokenize_string(" ".join(tokens))


def detokenize_string(text: str) -> str:
    """Invert `Tokenizer.tokenize_to_string`."""
    if JOINER in text:
        text = text.replace(_JOINER_ON_RIGHT, JOINER).replace(_JOINER_ON_LEFT, JOINER)
    return unescape_reserved(text.replace(JOINER, ""))


def find_token_spans(line: str, tokens: Iterable[str]) -> list[tuple[int, int]]:
    """Return the character span of each of `tokens` in `line`."""
    spans, end = [], 0
    for text in map(get_surface_form, tokens):
        start = line.index(text, end)
        end = start + len(text)
        spans.append((start, end))
    return spans
