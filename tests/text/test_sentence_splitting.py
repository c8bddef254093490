import pytest

from nmtflow.config.text import LanguageConfig
from nmtflow.text.language import LanguageProcessor
from nmtflow.text.sentence_splitting import SentenceLexicon, iter_sentence_spans


def mark_boundaries(text, language, lexicon=None):
    for _, end in reversed(list(iter_sentence_spans(text, language, True, lexicon))[:-1]):
        text = f"{text[:end]}|{text[end:]}"
    return text


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", "Sie wohnt im 3. Stock.| Das Haus stammt aus dem 19. Jahrhundert."),
        ("de", "Es war 2019.| Ludwig XIV. König war er z. B. nicht.| Es kostet 5 Mio. $ mehr."),
        ("de", "Vom 3.-5. März.| Es endete 2:1.| Danach kam Dr. Meier."),
        ("tr", "2. Dünya Savaşı bitti.| Ali geldi."),
        ("en", "He is 25.| She is 😀 too.| Mr. J. K. Smith left at 5 p.m. on Jan. 3."),
        ("en", "See example.org/a?page.| Yahoo! is big."),
        ("en", 'Sure thing.| thanks!| "Why?" he asks.'),
        ("en", "Ask\u3000J. Smith.|\u3000He knows."),
        ("fr", "M. Dupont est là.| Voir art. 5 du texte."),
        ("ru", "Он жил на ул. Ленина, т. е. дома.| Всё."),
        ("hi", "राम घर गया।| सीता बाजार गई।| मोहन सो रहा है।"),
        ("ur", "یہ ہے۔| وہ ہے۔"),
        ("my", "ကောင်းတယ်။| ကောင်းတယ်။"),
        ("km", "ខ្ញុំទៅ។| គាត់មក។"),
        ("am", "ሰላም።| ደህና።"),
        ("hy", "Բարեւ։| Լավ։"),
        ("el", "Τι κάνεις;| Καλά."),
        ("ja", "「はい。」と言った。|そうです！|ね"),
        ("zh_Hant", "你好。|再見。"),
        ("xx", "One is here.| Two; three."),
    ],
)
def test_sentence_boundaries_follow_the_language(language, expected):
    assert mark_boundaries(expected.replace("|", ""), language) == expected


def test_abbreviations_are_learned_from_the_corpus():
    lines = ["Kwa Bw. Juma yuko hapa.", "Yuko hapa. Yuko hapa sasa."] * 3
    abbreviations = LanguageProcessor.from_corpus("sw", LanguageConfig(), lines).abbreviations
    assert abbreviations == {"bw"}
    actual = mark_boundaries("Kwa Bw. Juma hapa. Yuko.", "sw", SentenceLexicon(abbreviations))
    assert actual == "Kwa Bw. Juma hapa.| Yuko."


def test_capitalized_function_word_starts_a_sentence_after_a_number():
    lexicon = SentenceLexicon(function_words={"sie"})
    assert mark_boundaries("Er ist 25. Sie ist 30.", "de", lexicon) == "Er ist 25.| Sie ist 30."
