"""The report in a browser."""

import shlex
import shutil

import pytest
from browser import fits_viewport_width, open_browser_page
from playwright.sync_api import expect
from report_inputs import NO_COSTS, build_history, write_comparison, write_report
from sacrebleu import sentence_chrf

from nmtflow.report.index import write_index

MARKUP = '</dd></script><img src=x onerror="fail()">{{ 1 }} $(id) \\u0041 &amp;'
LONG_NAME = "domain_" * 8
NEWS = [(f"The source of line {n}.", f"Die Übersetzung der Zeile {n}.") for n in range(1, 301)]
MEDICAL = [("Take two (2) tablets.", "Nehmen Sie zwei\u00a0Tabletten.")]
ERRORS = {123: "Ganz falsch.", 201: "Die Übersetzung einer Zeile."}
SYSTEMS = {
    "teacher": {"history": build_history(), "translate": lambda index, text: "?" * (index == 77) or text},
    "reverse": {"kind": "reverse", "parent": None, "tests": ["news-reversed"]},
    "student": {"translate": lambda index, text: ERRORS.get(index, text)},
    "both": {"kind": "ensemble", "data": "teacher + student"},
    "teacher-pruned40": {"kind": "pruned", "facts": {"pruned": 0.4}, "config_path": None},
    "slim": {"kind": "pruned", "facts": {"pruned": 0.6, "retrained": True}},
    LONG_NAME: {"kind": "adapted", "data": "domain", "tests": ["medical", "news"], "history": build_history((), (), cumulative_losses=[[1, 9, 3], [2, 15, 6]])},
    "tuned": {"kind": "adapted", "scores": NO_COSTS, "history": build_history(settings={"architecture": "t5"})},
    "small": {"kind": "quantized"},
    "fluent": {"kind": "fused"},
    "editor-unedited": {"kind": "baseline", "parent": None, "config_path": None, "scores": NO_COSTS},
    "editor": {"kind": "post-editor", "parent": "editor-unedited", "scores": NO_COSTS},
}  # fmt: skip


@pytest.fixture(scope="module")
def browser_page():
    expect.set_options(timeout=30_000)
    with open_browser_page() as page:
        yield page


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    """A report with every kind of system, in a directory whose name needs quoting."""
    directory = tmp_path_factory.mktemp("report") / "it's $HOME #1"
    directory.mkdir()
    sets = {"news": NEWS, "medical": MEDICAL, "news-reversed": [NEWS[0][::-1]]}
    systems = {name: {"tests": ["news"]} | system for name, system in SYSTEMS.items()}
    references = {"medical": ["Zwei Tabletten einnehmen."]}
    return write_report(directory, write_comparison(directory, sets, systems, (), references))


@pytest.fixture
def page(browser_page, report_path):
    browser_page.set_viewport_size({"width": 1280, "height": 800})
    open_report(browser_page, report_path)
    return browser_page


def open_report(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector("#lines article")


def list_line_headings(page):
    return page.locator("#lines h3").all_inner_texts()


def test_every_line_is_searched_and_few_are_rendered(page):
    expect(page.locator("#line-count")).to_have_text("302 lines.")
    assert page.locator("#lines article").count() == 5
    for query, expected_heading in [
        ("U\u0308BERSETZUNG der zeile 299.", "news, line 299"),
        ("ganz FALSCH", "news, line 124"),
        ("two (2)", "medical, line 1"),
        ("zwei tabletten.", "medical, line 1"),
        ("einnehmen", "medical, line 1"),
    ]:
        page.get_by_label("Search").fill(query)
        assert list_line_headings(page) == [expected_heading]
    assert page.evaluate("[...CSS.highlights.get('match')].map(String)") == ["einnehmen"]
    page.select_option("[name=testSet]", "news")
    expect(page.locator("#line-count")).to_have_text("Found in 0 of 300 lines.")


def test_lines_are_sorted_by_score_and_by_difference(page):
    page.select_option("[name=order]", "lowest")
    assert list_line_headings(page)[0] == "news, line 78"
    page.select_option("[name=model]", "student")
    assert list_line_headings(page)[:3] == ["news, line 124", "news, line 202", "news, line 1"]
    score = sentence_chrf(ERRORS[123], [NEWS[123][1]]).score
    assert page.locator("#lines .score").first.inner_text() == f"{score:.1f}"
    page.select_option("[name=order]", "highest")
    assert list_line_headings(page)[0] == "news, line 1"
    page.select_option("[name=order]", "loss")
    assert page.input_value("[name=baseline]") == "teacher"
    assert list_line_headings(page)[0] == f"news, line 124 {score - 100:.1f} chrF"
    assert page.locator("#lines article").first.locator(".score").count() == 2
    expect(page.locator("#line-count")).to_contain_text("in 1, lower in 2 and equal in 297.")
    page.select_option("[name=order]", "gain")
    assert list_line_headings(page)[0] == "news, line 78 +100.0 chrF"
    page.select_option("[name=baseline]", "small")
    assert list_line_headings(page)[0] == "news, line 1 0.0 chrF"
    page.select_option("[name=testSet]", "news-reversed")
    expect(page.locator("#line-count")).to_contain_text("No other model")


def test_every_kind_of_system_has_a_row_and_fits_a_phone(page):
    labels = page.locator("#models th small").all_inner_texts()
    assert labels == [
        "recommended", "pretrained", "", "ensemble", "40% pruned, not retrained",
        "60% pruned, retrained", "adapted", "adapted", "quantized to int8",
        "shallow fusion", "unedited drafts", "post-editor",
    ]  # fmt: skip
    assert page.locator(".verdict").all_inner_texts() == [
        "Train longer", "The trend is unknown", "Train longer",
    ]  # fmt: skip
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 8
    page.select_option("[name=order]", "loss")
    page.evaluate("document.querySelectorAll('details').forEach(element => element.open = true)")
    assert not {"None", "nan", "undefined"} & set(page.inner_text("main").split())
    assert fits_viewport_width(page, 1280) and fits_viewport_width(page, 320)


def test_tables_and_lines_work_by_keyboard(page):
    page.set_viewport_size({"width": 360, "height": 800})
    page.focus("#copy-command")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    page.wait_for_function("document.getElementById('models').parentElement.scrollLeft > 0")
    page.get_by_label("Search").press_sequentially("line 1")
    for key in ("Enter", "Tab", "Tab", "ArrowDown", "Tab", "s", "Tab", "Enter"):
        page.keyboard.press(key)
    assert list_line_headings(page)[0] == "news, line 124"
    assert page.locator("#lines article").count() == 30
    expect(page.locator("#lines h3").nth(5)).to_be_focused()


def test_command_has_the_path_of_the_model(page, report_path, tmp_path):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("#copy-command")
    expect(page.locator("#copy-command")).to_have_text("Copied")
    model_directory = str(report_path.parent / "models/teacher")
    assert shlex.split(page.evaluate("navigator.clipboard.readText()")) == [
        "echo", NEWS[0][0], "|", "nmtflow", "translate", model_directory,
    ]  # fmt: skip
    shutil.copy(report_path, tmp_path)
    open_report(page, tmp_path / "report.html")
    assert page.inner_text("#command").endswith(" translate results/en-de/models/teacher")
    expect(page.locator("#working-directory")).to_be_visible()


def test_command_has_the_direction_of_a_huggingface_teacher(browser_page, tmp_path):
    comparison = write_comparison(tmp_path, {"news": MEDICAL}, {"teacher": {"scores": NO_COSTS}})
    settings = {"prompt": "it's <de>: ", "codes": ["eng", "deu"]}
    open_report(browser_page, write_report(tmp_path, comparison, huggingface=settings))
    assert shlex.split(browser_page.inner_text("#command"))[6:] == [
        "--pair", "en-de", "--prompt", "it's <de>: ", "--codes", "eng", "deu",
    ]  # fmt: skip


def test_text_stays_text_and_keeps_its_direction_and_alignment(browser_page, tmp_path):
    page, requested_urls = browser_page, []
    pairs = [("😀 مرحبا بالعالم", "你好世界"), (MARKUP, MARKUP), ("كلمة" * 100, "很长" * 100)]
    system = {"data": MARKUP, "links": {0: [[[2, 7], [0, 2]], [[8, 15], [2, 4]]]}}
    comparison = write_comparison(tmp_path, {"news": pairs}, {"teacher": system, "other": system})
    page.on("request", lambda request: requested_urls.append(request.url))
    open_report(page, write_report(tmp_path, comparison, "ar-zh", MARKUP))
    assert fits_viewport_width(page, 360)
    sources = page.locator("#lines .source")
    assert sources.all_inner_texts() == [source for source, _ in pairs]
    assert sources.first.evaluate("element => getComputedStyle(element).direction") == "rtl"
    page.locator("#lines dd span", has_text="世界").first.hover()
    assert page.locator(".linked").all_inner_texts() == ["بالعالم", "世界", "世界"]
    page.get_by_label("Search").fill("好世")
    assert page.evaluate("[...CSS.highlights.get('match')].map(String)") == ["好世"] * 3
    page.get_by_label("Search").fill(MARKUP)
    assert page.locator("#lines dd").all_inner_texts() == [MARKUP] * 4
    assert page.locator("img:not([src^='data:'])").count() == 0
    assert all(url.endswith(".html") for url in requested_urls)


def test_external_teacher_with_only_a_dev_set_has_no_headline_or_command(browser_page, tmp_path):
    page, teacher = browser_page, {"facts": {"external": True}, "scores": NO_COSTS}
    write_report(
        tmp_path, write_comparison(tmp_path, {"val": MEDICAL}, {"teacher": teacher}, MEDICAL)
    )
    write_index(tmp_path / "results")
    page.goto((tmp_path / "results/index.html").as_uri())
    assert page.locator("td").all_inner_texts() == ["en-de", "teacher", "none", *"––––"]
    page.click("text=en-de")
    expect(page.locator("#line-count")).to_have_text("1 line.")
    expect(page.locator("#recommendation")).to_contain_text("There is no test set")
    assert page.locator(".key-metrics div, #command, #training").count() == 0
    expect(page.locator("#models")).to_contain_text("val (dev set)")
    expect(page.locator("#models")).to_contain_text("external command")
