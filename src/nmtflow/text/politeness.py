"""Rule-based politeness labels: formal, informal or neutral (Crego et al., 2016, section 4.5)."""

from typing import Literal

import regex

from nmtflow.config.names import get_base_language
from nmtflow.text.special_tokens import format_special_token

Politeness = Literal["formal", "informal", "neutral"]
POLITENESS_TOKENS: dict[Politeness, str] = {
    "formal": format_special_token("formal"),
    "informal": format_special_token("informal"),
}

_MID_SENTENCE = r"(?<=[\p{L}\d,] )"
_JAPANESE_CLAUSE_END = r"(?=[。、！？!?」…\s]|$)"
_KOREAN_CLAUSE_END = r"(?=[.,!?…~\"”]|$)"
# Per language: formal forms, informal forms, and ambiguous forms, which count as formal only if the
# English source is in the second person.
_REGISTER_FORMS = {
    "de": (
        rf"{_MID_SENTENCE}(?:Sie|Ihnen|Ihr(?:e[mnrs]?)?)\b",
        r"(?i)\b(?:du|dich|dir|dein(?:e[mnrs]?|s)?|euch|euer|eure[mnrs]?|bist|hast|kannst|habt|seid)\b",
        r"\b(?:Sie|Ihnen|Ihr(?:e[mnrs]?)?)\b",
    ),
    "fr": (
        r"(?i)(?<!rendez-)\b(?:vous|votre|vos|vôtres?|(?!chez|assez|nez|rez|rendez-)\p{Ll}+ez)\b",
        r"(?i)\b(?:tu|te|toi|(?<!\b(?:le|un|du|ce|de) )ton|ta|tes|tiennes?)\b|\bt['’]",
        None,
    ),
    "es": (
        r"(?i)\b(?:usted(?:es)?|uds?\.)",
        r"(?i)\b(?:tú|tus?|te|ti|contigo|tuy[oa]s?|vosotr[oa]s|os|vuestr[oa]s?|eres|estás|has|"
        r"tienes|puedes|quieres|sabes|crees|vas|ves|haces|piensas|necesitas|prefieres|conoces|"
        r"\p{L}{2,}(?:rías|abas|iste|áis|éis)|(?!contraste|desgaste)\p{L}{3,}aste|"
        r"\p{L}{2,}[aei]r(?:te|ás)(?<!parte|uerte|fuerte))\b",
        r"(?i)\b(?:sus?|les?|suy[oa]s?|tiene|puede|quiere|sabe|cree|ha|está)\b",
    ),
    "it": (
        rf"{_MID_SENTENCE}(?:Lei|Su[oae]|Suoi)\b",
        r"(?i)\b(?:tu|ti|te|tu[oae]|tuoi|hai|puoi|vuoi|sai|devi|fai|stai)\b",
        r"(?i)\b(?:lei|su[oae]|suoi|può|vuole)\b",
    ),
    "nl": (r"(?i)\b(?:u|uw|uzelf)\b(?!\.\w)", r"(?i)\b(?:je|jij|jouw?|jullie|jezelf)\b", None),
    "pt": (
        r"(?i)\b(?:[oa]s? senhor(?:a|es|as)?|vossa excelência)\b",
        r"(?i)\b(?:tu|te|ti|teus?|tuas?|contigo|vocês?|tens|estás|és)\b",
        None,
    ),
    "ja": (
        r"です|でし[たょ]|ま(?:す(?!ます)|した|せん|しょう)|ください|ござい",
        rf"(?:だ|た|[るいうくすむ]|[よねなのかわ]|だろう|て)(?=[。！？!?]|$)|だ(?:けど|よ|ね){_JAPANESE_CLAUSE_END}",
        None,
    ),
    "ko": (
        rf"(?:요|니다|니까|시오|죠){_KOREAN_CLAUSE_END}|습니",
        rf"[어아야지니냐자해봐줘래네게까돼든걸데나와워려라군]{_KOREAN_CLAUSE_END}|\b(?:너[는도를의]?|네가)\b",
        None,
    ),
}
_REGISTER_PATTERNS = {
    language: [regex.compile(form or "(?!)") for form in forms]
    for language, forms in _REGISTER_FORMS.items()
}
_SECOND_PERSON = regex.compile(r"(?i)\b(?:you|your|yours|yourself|please)\b")
_THIRD_PERSON = regex.compile(r"(?i)\b(?:she|her|they|their|them)\b")


def supports_politeness(language: str) -> bool:
    return get_base_language(language) in _REGISTER_PATTERNS


def classify_politeness(sentence: str, language: str, source: str = "") -> Politeness:
    """Return the politeness register of `sentence`.

    An English `source` disambiguates forms such as a sentence-initial `Sie`.
    """
    base_language = get_base_language(language)
    formal_pattern, informal_pattern, ambiguous_pattern = _REGISTER_PATTERNS[base_language]
    formal_match = formal_pattern.search(sentence)
    informal_match = informal_pattern.search(sentence)
    # In Japanese and Korean, plain forms also occur inside polite sentences.
    if formal_match and (not informal_match or base_language in ("ja", "ko")):
        return "formal"
    if informal_match:
        return "neutral" if formal_match else "informal"
    is_formal = (
        _REGISTER_FORMS[base_language][2]
        and _SECOND_PERSON.search(source)
        and not _THIRD_PERSON.search(source)
        and ambiguous_pattern.search(sentence)
    )
    return "formal" if is_formal else "neutral"


def violates_politeness(sentence: str, language: str, requested: Politeness, source: str) -> bool:
    """Return whether all or part of `sentence` is in the register opposite to `requested`."""
    actual = classify_politeness(sentence, language, source)
    opposite_pattern = _REGISTER_PATTERNS[get_base_language(language)][requested == "formal"]
    return actual != requested and (actual != "neutral" or bool(opposite_pattern.search(sentence)))


def is_opposite_register(word: str, language: str, requested: Politeness) -> bool:
    """Return whether `word` alone, in some letter case, marks the opposite of `requested`."""
    opposite_pattern = _REGISTER_PATTERNS[get_base_language(language)][requested == "formal"]
    return bool(opposite_pattern.fullmatch(f"x {word.capitalize()}", 2))
