// Search and sort the test lines. Only the displayed lines become elements, and all text is set as text.
const FIRST_PAGE_SIZE = 5, PAGE_SIZE = 25;
const [form, countLabel, lineList, moreButton] = ["line-controls", "line-count", "lines", "show-more"].map((id) => document.getElementById(id));
const controls = form.elements;
const matchHighlight = window.Highlight && new Highlight();
CSS.highlights?.set("match", matchHighlight);
let view;

// Decode the output of `encode_test_sets` into one list of lines.
async function loadLines() {
  const binary = atob(document.getElementById("test-sets").textContent), bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  const testSets = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const lines = testSets.flatMap((testSet) =>
    testSet.lines.map(([source, references, translations, scores], index) => ({ testSet, index, source, references, translations, scores })),
  );
  return { testSets, lines };
}

// Return a pattern for the literal `query` that ignores case and the kind of white space, or null.
function compileQuery(query) {
  const words = query.normalize().split(/\s+/).filter(Boolean);
  const escapedWords = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return words.length ? new RegExp(escapedWords.join("\\s+"), "giu") : null;
}

// Fill `select` with `names`, and select the first of `preferredNames` that is among them.
function fillOptions(select, names, preferredNames) {
  select.replaceChildren(...names.map((name) => new Option(name)));
  select.value = [...preferredNames, ...names].find((name) => names.includes(name)) ?? "";
}

// Offer only the models that translated the selected sets, and baselines that share a set with the model.
function updateModelControls(selectedSets, changedControl) {
  const { model, baseline, order } = controls;
  const listModels = (sets) => [...new Set(sets.flatMap((testSet) => testSet.models))];
  fillOptions(model, listModels(selectedSets), [model.value, recommendedModel]);
  const baselines = listModels(selectedSets.filter((testSet) => testSet.models.includes(model.value))).filter((name) => name !== model.value);
  fillOptions(baseline, baselines, [changedControl === model ? null : baseline.value, models.get(model.value).parent]);
  model.parentElement.hidden = order.value === "number" || models.size === 1;
  baseline.parentElement.hidden = !["loss", "gain"].includes(order.value);
}

function updateView(changedControl) {
  const selectedSets = testSets.filter(({ name }) => [name, ""].includes(controls.testSet.value));
  updateModelControls(selectedSets, changedControl);
  const [order, model, baseline] = [controls.order.value, controls.model.value, controls.baseline.value];
  const isComparison = !controls.baseline.parentElement.hidden, pattern = compileQuery(controls.query.value);
  const sortedModels = isComparison ? [model, baseline] : order === "number" ? [] : [model];
  // For each set that has the sorted models: their columns, and the columns to search and display.
  const columnsBySet = new Map();
  for (const testSet of selectedSets) {
    const sorted = sortedModels.map((name) => testSet.models.indexOf(name));
    const displayed = isComparison ? sorted : [...new Set([...sorted, ...testSet.models.keys()])];
    if (!sorted.includes(-1)) columnsBySet.set(testSet, { sorted, displayed });
  }
  const getScore = ({ testSet, scores }) => {
    const [modelColumn, baselineColumn] = columnsBySet.get(testSet).sorted;
    return scores[modelColumn] - (isComparison ? scores[baselineColumn] : 0);
  };
  const isMatch = ({ testSet, source, references, translations }) =>
    [source, ...references, ...columnsBySet.get(testSet).displayed.map((column) => translations[column])].some((text) => text.search(pattern) >= 0);
  const candidates = lines.filter((line) => columnsBySet.has(line.testSet));
  const matches = pattern ? candidates.filter(isMatch) : candidates;
  const sign = ["highest", "gain"].includes(order) ? -1 : 1;
  if (order !== "number") matches.sort((first, second) => sign * (getScore(first) - getScore(second)));
  view = { matches, pattern, columnsBySet, getDifference: isComparison ? getScore : null };
  countLabel.textContent = describeView(candidates.length, model, baseline);
  lineList.replaceChildren();
  matchHighlight?.clear();
  appendLines(FIRST_PAGE_SIZE);
}

function describeView(lineCount, model, baseline) {
  const { matches, pattern, getDifference } = view, formatCount = (count) => count.toLocaleString("en");
  if (getDifference && !baseline) return `No other model translated the same lines as ${model}.`;
  const total = `${formatCount(lineCount)} line${lineCount === 1 ? "" : "s"}`;
  const description = pattern ? `Found in ${formatCount(matches.length)} of ${total}.` : `${total}.`;
  if (!getDifference || !matches.length) return description;
  const [higher, lower, equal] = [1, -1, 0].map((sign) => formatCount(matches.filter((line) => Math.sign(getDifference(line)) === sign).length));
  return `${description} The chrF of ${model} is higher than that of ${baseline} in ${higher}, lower in ${lower} and equal in ${equal}.`;
}

// Display the next `count` matches, and return their elements.
function appendLines(count) {
  const start = lineList.childElementCount, elements = view.matches.slice(start, start + count).map(renderLine);
  lineList.append(...elements);
  if (view.pattern && matchHighlight) elements.flatMap((element) => [...element.querySelectorAll("dd")]).forEach(highlightMatches);
  moreButton.hidden = lineList.childElementCount === view.matches.length;
  return elements;
}

function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

function renderLine(line) {
  const { testSet, index } = line, [sourceLanguage, targetLanguage] = testSet.languages;
  const list = createElement("dl", { className: "sample" });
  const appendRow = (label, text, lang, className = "") => {
    const cell = createElement("dd", { className: `text ${className}`, dir: "auto", lang }, text);
    list.append(createElement("dt", {}, ...label), cell);
    return cell;
  };
  const source = appendRow(["source"], line.source, sourceLanguage, "source");
  line.references.filter((text, position) => text.trim() || !position).forEach((text) => appendRow(["reference"], text, targetLanguage, "reference"));
  const targets = view.columnsBySet.get(testSet).displayed.map((column) => {
    const name = testSet.models[column];
    const dot = createElement("span", { className: "dot", style: `background: ${models.get(name).color}` });
    const score = createElement("span", { className: "score" }, line.scores[column].toFixed(1));
    const element = appendRow([createElement("span", {}, dot, name), " ", score], line.translations[column], targetLanguage);
    return { element, links: testSet.links[column][index] ?? [] };
  });
  const heading = createElement("h3", { tabIndex: -1 }, `${testSet.name}, line ${index + 1}`);
  if (view.getDifference) {
    const difference = view.getDifference(line), className = ["worse", "same", "better"][Math.sign(difference) + 1];
    heading.append(" ", createElement("b", { className }, `${difference > 0 ? "+" : ""}${difference.toFixed(1)} chrF`));
  }
  if (targets.some(({ links }) => links.length)) {
    heading.append(" ", createElement("small", {}, "aligned"));
    attachAlignmentHighlighting(source, targets);
  }
  return createElement("article", {}, heading, list);
}

// Highlight by ranges, since a match may span several of the nodes that alignment.js creates.
function highlightMatches(cell) {
  const locateOffset = (offset) => {
    const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
    while (offset > walker.nextNode().length) offset -= walker.currentNode.length;
    return [walker.currentNode, offset];
  };
  for (const { index, 0: text } of cell.textContent.matchAll(view.pattern)) {
    const range = new Range();
    range.setStart(...locateOffset(index));
    range.setEnd(...locateOffset(index + text.length));
    matchHighlight.add(range);
  }
}

const { testSets, lines } = await loadLines();
form.oninput = (event) => updateView(event.target);
form.onsubmit = (event) => event.preventDefault();
moreButton.onclick = () => appendLines(PAGE_SIZE)[0].firstChild.focus();
updateView();
