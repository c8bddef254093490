"""Human ranking: export of blind ranking sheets, and aggregation of the completed sheets.

Implements Crego et al. (2016), Sections 6.2 and 6.3.
"""

ERROR_CATEGORIES = {
    "entity": "A name, number or date is wrong, or in the wrong format",
    "morphology": "A wrong ending, tense or agreement",
    "meaning": "A wrong word, preposition or expression, or one left untranslated",
    "order": "Word order and fluency, such as a wrong or missing article",
    "missing": "Words are left out",
    "duplicated": "Words are repeated or added",
    "punctuation": "Quotes and punctuation",
    "case": "Capitals",
}
"""The error categories of the paper's Table 11."""
ERROR_SEVERITIES = ("minor", "major")
