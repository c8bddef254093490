"""WordprocessingML runs: their content, their formatting, and the creation of new ones."""

import re
from copy import deepcopy
from itertools import islice

from lxml import etree

from nmtflow.corpus.formats.xml import Element

_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_ILLEGAL_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PROOFING_PROPERTIES = {"lang", "noProof"}
_PROPERTIES_AFTER_LANGUAGE = {"eastAsianLayout", "specVanish", "oMath", "rPrChange"}
_CODE_STYLE = re.compile(
    r"(?i)(?:source|inline|html)?code(?:block|char)?|verbatim(?:char)?|preformattedtext"
    r"|html(?:preformatted|keyboard|sample|typewriter)"
)


def get_name(element: Element) -> str:
    """Return the local name of `element`, or an empty string for a comment or instruction."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def get_value(element: Element | None, attribute_name: str = "val") -> str:
    """Return an attribute that is in the namespace of `element`, or an empty string."""
    return "" if element is None else element.get(_qualify_name(element, attribute_name), "")


def get_run_content(run: Element) -> Element | None:
    """Return the first child of `run` apart from its properties."""
    return next((child for child in run if get_name(child) != "rPr"), None)


def split_runs(container: Element) -> None:
    """Give each run in `container` at most one content element, and remove proofing marks."""
    for child in list(container):
        if get_name(child) == "proofErr":
            container.remove(child)
        elif get_name(child) == "r":
            for page_break in child.findall("{*}lastRenderedPageBreak"):
                child.remove(page_break)
            properties = child.find("{*}rPr")
            for content in [element for element in child if element is not properties][:0:-1]:
                run = _copy_run_properties(child)
                child.addnext(run)
                run.append(content)


def has_code_style(element: Element) -> bool:
    """Return whether the paragraph or run `element` has one of the usual styles for source code."""
    name = get_name(element)
    style = element.find(f"{{*}}{name}Pr/{{*}}{name}Style")
    return bool(_CODE_STYLE.fullmatch(get_value(style)))


def is_raised_or_lowered(run: Element) -> bool:
    return get_value(run.find("{*}rPr/{*}vertAlign")) in ("superscript", "subscript")


def get_format_key(run: Element) -> str:
    """Return a string that is equal for runs with the same visible formatting."""
    properties = [
        (element.tag, attributes)
        for element in run.iterfind("{*}rPr//*")
        for attributes in [sorted(item for item in element.items() if "}hint" not in item[0])]
        if get_name(element) not in _PROOFING_PROPERTIES
        and (attributes or get_name(element) != "rFonts")
    ]
    return repr(sorted(properties))


def create_text_run(text: str, source_run: Element, language_tag: str = "") -> Element:
    """Return a run of `text` with the formatting of `source_run`, and the given language."""
    run = _copy_run_properties(source_run)
    if language_tag:
        _set_language(run, language_tag)
    text_element = etree.SubElement(run, _qualify_name(run, "t"), {_XML_SPACE: "preserve"})
    text_element.text = remove_illegal_characters(text)
    return run


def remove_illegal_characters(text: str) -> str:
    return _ILLEGAL_CHARACTER.sub("", text)


def _copy_run_properties(source_run: Element) -> Element:
    run = source_run.makeelement(source_run.tag, dict(source_run.attrib))
    run.extend(deepcopy(child) for child in islice(source_run, 1) if get_name(child) == "rPr")
    return run


def _set_language(run: Element, language_tag: str) -> None:
    """Set the proofing language of the empty `run`, so that Word checks its spelling correctly."""
    properties = run[0] if len(run) else etree.SubElement(run, _qualify_name(run, "rPr"))
    tag = _qualify_name(run, "lang")
    if (language := properties.find(tag)) is None:
        # The schema fixes the order of the properties. Those of other namespaces come last.
        indices = (
            index
            for index, element in enumerate(properties)
            if get_name(element) in _PROPERTIES_AFTER_LANGUAGE
            or element.tag != _qualify_name(run, get_name(element))
        )
        properties.insert(next(indices, len(properties)), language := run.makeelement(tag))
    language.set(_qualify_name(run, "val"), language_tag)


def _qualify_name(element: Element, local_name: str) -> str:
    """Use the namespace of `element`, which differs between Transitional and Strict documents."""
    return "".join(str(element.tag).rpartition("}")[:2]) + local_name
