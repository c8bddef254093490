"""The translation box in a real browser, against a server that uppercases text."""

import pytest
from browser import fits_viewport_width, open_browser_page
from playwright.sync_api import expect
from project import wait_until

pytestmark = pytest.mark.xdist_group("translation_box")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def shared_page():
    with open_browser_page() as page:
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.clock.install()
        yield page


@pytest.fixture
def page(shared_page, server):
    shared_page.set_viewport_size({"width": 1280, "height": 720})
    shared_page.goto(server.url)
    yield shared_page
    shared_page.fill("#source", "")


def translate_text(page, text):
    page.get_by_role("textbox", name="Text").fill(text)
    expect(page.get_by_role("button", name="Copy")).to_be_enabled()


def start_blocked_translation(page, server):
    server.translator.unblocked.clear()
    page.fill("#source", "a door")
    expect(page.get_by_role("status")).to_have_text("Translating…")
    wait_until(lambda: server.translator.batches)


def list_linked_words(page):
    return page.locator(".linked").all_text_contents()


def test_aligned_words_are_highlighted_by_pointer_and_by_cursor(page):
    translate_text(page, "😀\nthe red door\n<img src=x onerror=fail()>")
    assert not page.locator("img").count()
    page.locator("#translation span", has_text="DOOR").hover()
    assert list_linked_words(page) == ["door", "DOOR"]
    # The textarea covers the spans of the source.
    page.locator("#echo span", has_text="red").hover(force=True)
    assert list_linked_words(page) == ["red", "RED"]
    for key in ("Control+Home", "ArrowDown"):
        page.keyboard.press(key)
    assert list_linked_words(page) == ["the", "THE"]


def test_long_text_needs_few_nodes_and_is_highlighted_to_its_end(page):
    text = " ".join(f"word{index:05}" for index in range(9500))
    translate_text(page, text)
    assert page.text_content("#translation") == text.upper()
    assert page.locator("span").count() < 1000
    assert page.text_content("#announcement") == "The translation is ready."
    page.focus("#source")
    for key in ("Control+End", "ArrowLeft"):
        page.keyboard.press(key)
    assert list_linked_words(page) == ["word09499", "WORD09499"]
    expect(page.locator("#translation .linked")).to_be_in_viewport()

    position = page.locator("#translation span", has_text="WORD05050").evaluate("""(node) => {
        node.scrollIntoView();
        const { x, y, height } = Array.from(node.getClientRects()).find((line) => line.width > 50);
        return [x + 10, y + height / 2];
    }""")
    page.mouse.move(*position)
    source_word, target_word = list_linked_words(page)
    assert source_word.startswith("word050") and target_word == source_word.upper()
    page.wait_for_function("source.scrollTop > 0 && source.scrollTop === echo.scrollTop")


@pytest.mark.parametrize("cause", ["button", "key", "timeout"])
def test_slow_translation_is_cancelled_on_the_server_and_can_be_retried(page, server, cause):
    start_blocked_translation(page, server)
    assert page.get_attribute("#translation", "aria-busy") == "true"
    if cause == "button":
        page.get_by_role("button", name="Cancel").press("Enter")
        expect(page.get_by_role("button", name="Retry")).to_be_focused()
    elif cause == "key":
        page.keyboard.press("Escape")
    else:
        page.clock.fast_forward("01:00")
    expect(page.get_by_role("alert")).to_contain_text(
        "did not answer" if cause == "timeout" else "cancelled"
    )
    wait_until(server.count_abandoned_requests)
    server.translator.unblocked.set()
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("region", name="Translation")).to_have_text("A DOOR")
    assert page.text_content("#error-message") == page.text_content("#status") == ""


def test_typing_replaces_the_pending_request(page, server):
    start_blocked_translation(page, server)
    page.keyboard.type("s")
    wait_until(server.count_abandoned_requests)
    server.translator.unblocked.set()
    expect(page.locator("#translation")).to_have_text("A DOORS")


def test_failures_show_their_cause_and_no_outdated_translation(page):
    translate_text(page, "a door")
    for handle_route, message in (
        (lambda route: route.abort(), "cannot be reached"),
        (lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"), "HTTP 502"),
    ):
        page.route("**/translate", handle_route)
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("alert")).to_contain_text(message)
        assert page.text_content("#translation") == "" and page.is_disabled("#copy")
        page.unroute("**/translate")
    page.fill("#source", "door " * 20_001)
    expect(page.get_by_role("alert")).to_contain_text("the limit is 100,000")


def test_text_and_options_survive_a_reload(page, server):
    page.get_by_label("Languages").select_option(label="French to German")
    page.get_by_label("Politeness").select_option("formal")
    translate_text(page, "une porte")
    server.translators[1].lines.clear()
    page.reload()
    expect(page.locator("#translation")).to_have_text("UNE PORTE")
    assert server.translators[1].lines == [("une porte", None, "formal")]


def test_copy_works_with_and_without_the_clipboard_api(page):
    for text in ("one\n\ntwo", "three"):
        translate_text(page, text)
        page.click("#copy")
        expect(page.locator("#announcement")).to_have_text("Copied.")
        assert page.evaluate("navigator.clipboard.readText()") == text.upper()
        page.evaluate("navigator.clipboard.writeText = undefined")


def test_phone_shows_both_panes_and_the_text_stays_in_position(page, server):
    assert fits_viewport_width(page, 320)
    source_box = page.locator("#source").bounding_box()
    start_blocked_translation(page, server)
    assert fits_viewport_width(page, 320)
    assert page.locator("#source").bounding_box() == source_box
    for selector in ("#source", "#translation", "#cancel", "#copy"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
