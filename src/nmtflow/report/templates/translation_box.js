// The translation box. The page defines PAIRS and MAX_CHARACTERS. Durations are in milliseconds.
const DEBOUNCE_DELAY = 200, BUSY_DELAY = 400, COPIED_DURATION = 2000;
const MIN_TIMEOUT = 30_000, TIMEOUT_PER_CHARACTER = 3;
const MAX_ANNOUNCED_LENGTH = 500;
const STORAGE_KEY = "nmtflow-draft";

const [pairSelect, politenessSelect, submitButton, cancelButton, copyButton] =
  ["pair", "politeness", "submit", "cancel", "copy"].map((id) => document.getElementById(id));
const [source, echo, translation, counter, statusMessage, errorMessage, announcement] =
  ["source", "echo", "translation", "counter", "status", "error-message", "announcement"].map((id) => document.getElementById(id));
let pendingController, debounceTimer, highlightSourceSpan;

const countCodePoints = (text) => Array.from(text).length;
const formatNumber = (number) => number.toLocaleString("en");

async function fetchTranslation(text, signal) {
  const pair = PAIRS[pairSelect.selectedIndex];
  const query = { q: text, source: pair.source.code, target: pair.target.code, politeness: politenessSelect.value, alignment: true };
  const response = await fetch("translate", { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(query), signal })
    .catch(() => Promise.reject(new Error("The server cannot be reached. Check that it is running.")));
  // The error page of a proxy is not JSON.
  const result = await response.json().catch(() => ({}));
  if (!("translatedText" in result)) throw new Error(result.error ?? `The response is invalid (HTTP ${response.status}).`);
  return result;
}

async function translateSource() {
  abortRequest();
  const text = source.value;
  if (!text.trim()) return showResult({});
  const controller = (pendingController = new AbortController()), { signal } = controller;
  const timeout = MIN_TIMEOUT + TIMEOUT_PER_CHARACTER * text.length;
  const timers = [
    // A fast response shows no indicator, which would flicker during typing.
    setTimeout(() => showBusyIndicator(true), BUSY_DELAY),
    setTimeout(() => failRequest(`The server did not answer within ${Math.round(timeout / 1000)} seconds.`), timeout),
  ];
  signal.onabort = () => timers.forEach(clearTimeout);
  showError("");
  markOutdated();
  const result = await fetchTranslation(text, signal).catch((error) => ({ error: error.message }));
  if (signal.aborted) return;
  abortRequest();
  showResult(result);
}

// Closing the connection also stops the translation on the server.
function abortRequest() {
  clearTimeout(debounceTimer);
  pendingController?.abort();
  pendingController = null;
  showBusyIndicator(false);
}

function failRequest(error) {
  abortRequest();
  showResult({ error });
}

function cancelRequest() {
  if (translation.ariaBusy === "true") failRequest("The translation was cancelled.");
}

function showBusyIndicator(isBusy) {
  if (document.activeElement === cancelButton) submitButton.focus({ preventScroll: true });
  cancelButton.hidden = !isBusy;
  statusMessage.textContent = isBusy ? "Translating…" : "";
}

function showError(message) {
  errorMessage.textContent = message;
  submitButton.textContent = message ? "Retry" : "Translate";
}

// The previous translation stays visible until the next one arrives, but without its alignment.
function markOutdated() {
  translation.ariaBusy = "true";
  copyButton.disabled = true;
  highlightSourceSpan?.([0, 0]);
  highlightSourceSpan = source.onpointermove = source.onpointerdown = translation.onpointermove = translation.onpointerdown = null;
}

function showResult({ translatedText = "", alignment = [], error = "" }) {
  showError(error);
  translation.ariaBusy = "false";
  translation.textContent = translatedText;
  echo.textContent = translatedText && source.value;
  highlightSourceSpan = attachAlignmentHighlighting(echo, [{ element: translation, links: alignment }], source);
  echo.scrollTop = source.scrollTop;
  copyButton.disabled = !translatedText;
  if (translatedText.length > MAX_ANNOUNCED_LENGTH) announceText("The translation is ready.", "en");
  else announceText(translatedText, translation.lang);
}

function announceText(text, language) {
  announcement.lang = language;
  announcement.textContent = text;
}

async function copyTranslation() {
  try {
    await navigator.clipboard.writeText(translation.textContent);
  } catch {
    // The Clipboard API is missing on a plain HTTP page of another host.
    getSelection().selectAllChildren(translation);
    if (!document.execCommand("copy")) return;
  }
  copyButton.textContent = "Copied";
  announceText("Copied.", "en");
  setTimeout(() => (copyButton.textContent = "Copy"), COPIED_DURATION);
}

function highlightCursor() {
  const offset = countCodePoints(source.value.slice(0, source.selectionStart));
  highlightSourceSpan?.([offset, offset + 1]);
}

function applyPair(politeness) {
  const pair = PAIRS[pairSelect.selectedIndex];
  source.lang = echo.lang = pair.source.code;
  translation.lang = pair.target.code;
  politenessSelect.replaceChildren(...pair.modes.map((mode) => new Option(mode, mode, false, mode === politeness)));
  politenessSelect.hidden = pair.modes.length < 2;
}

// Storage throws if the browser blocks it. The page then works without a draft.
function saveDraft() {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ text: source.value, pair: pairSelect.value, politeness: politenessSelect.value }));
  } catch {}
}

function loadDraft() {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? {};
  } catch {
    return {};
  }
}

function handleInput() {
  const characterCount = countCodePoints(source.value);
  counter.textContent = `${formatNumber(characterCount)} of ${formatNumber(MAX_CHARACTERS)} characters`;
  counter.classList.toggle("worse", characterCount > MAX_CHARACTERS);
  saveDraft();
  abortRequest();
  if (!characterCount) return showResult({});
  markOutdated();
  debounceTimer = setTimeout(translateSource, DEBOUNCE_DELAY);
}

source.oninput = politenessSelect.onchange = handleInput;
source.onkeyup = (event) => event.key.startsWith("Arrow") && highlightCursor();
source.onscroll = () => (echo.scrollTop = source.scrollTop);
// Pointing at the translation scrolls `echo` to the aligned word.
echo.onscroll = () => translation.matches(":hover") && (source.scrollTop = echo.scrollTop);
pairSelect.onchange = () => {
  applyPair(politenessSelect.value);
  handleInput();
};
submitButton.onclick = translateSource;
cancelButton.onclick = cancelRequest;
copyButton.onclick = copyTranslation;
document.onkeydown = (event) => {
  if (event.isComposing) return;
  if (event.key === "Escape") cancelRequest();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    translateSource();
  }
};

const draft = loadDraft();
source.value ||= draft.text ?? "";
pairSelect.selectedIndex = Math.max(0, Array.from(pairSelect.options).findIndex((option) => option.value === draft.pair));
applyPair(draft.politeness);
handleInput();
