// Highlighting of aligned words. A span is [start, end] in code points.
const PIECES_PER_CHUNK = 200;

// An element's text, split into pieces at the boundaries of `spans`. The pieces of a chunk get their
// DOM nodes on first use, because the layout of a node per word would freeze a page with a long text.
class SegmentedText {
  constructor(element, spans) {
    this.element = element;
    this.characters = Array.from(element.textContent);
    this.boundaries = [...new Set([0, this.characters.length, ...spans.flat()])].sort((a, b) => a - b);
    this.pieceIndices = new Map(this.boundaries.map((offset, index) => [offset, index]));
    this.pieceCount = this.boundaries.length - 1;
    element.replaceChildren();
    for (let index = 0; index < this.pieceCount; index += PIECES_PER_CHUNK) {
      element.append(this.createNode(index, index + PIECES_PER_CHUNK));
    }
    this.chunkNodes = Array.from(element.children);
    this.pieceNodes = [];
    if (this.pieceCount) this.expandChunk(0);
  }

  createNode(startIndex, endIndex) {
    const node = document.createElement("span");
    node.textContent = this.characters.slice(this.boundaries[startIndex], this.boundaries[endIndex]).join("");
    return node;
  }

  expandChunk(chunkIndex) {
    const startIndex = chunkIndex * PIECES_PER_CHUNK;
    if (this.pieceNodes[startIndex]) return;
    const endIndex = Math.min(startIndex + PIECES_PER_CHUNK, this.pieceCount);
    for (let index = startIndex; index < endIndex; index++) this.pieceNodes[index] = this.createNode(index, index + 1);
    this.chunkNodes[chunkIndex].replaceWith(...this.pieceNodes.slice(startIndex, endIndex));
  }

  getNodes([start, end]) {
    const [startIndex, endIndex] = [this.pieceIndices.get(start), this.pieceIndices.get(end)];
    for (let index = startIndex; index < endIndex; index++) this.expandChunk(Math.floor(index / PIECES_PER_CHUNK));
    return this.pieceNodes.slice(startIndex, endIndex);
  }

  // Return the span of the piece at the viewport position, or an empty span.
  findSpanAtPoint(x, y) {
    const findNode = () => document.elementsFromPoint(x, y).find((node) => node.parentNode === this.element);
    const node = findNode(), chunkIndex = this.chunkNodes.indexOf(node);
    if (chunkIndex >= 0) this.expandChunk(chunkIndex);
    const index = this.pieceNodes.indexOf(chunkIndex >= 0 ? findNode() : node);
    return index < 0 ? [0, 0] : this.boundaries.slice(index, index + 2);
  }

  // Scroll the element, but not the page, until `node` is visible.
  revealNode(node) {
    const { element } = this, { top, height } = node.getBoundingClientRect();
    const offset = top - element.getBoundingClientRect().top;
    if (offset < 0 || offset + height > element.clientHeight) element.scrollTop += offset - element.clientHeight / 2;
  }
}

// Give the class `linked` to the word under the pointer and to the words that are aligned with it.
// Each target is {element, links}; a link is [source start, source end, target start, target end].
// `pointerSource` is an element that covers `source`. Return a function that highlights a source span.
function attachAlignmentHighlighting(source, targets, pointerSource = source) {
  const overlaps = ([startA, endA], [startB, endB]) => startA < endB && startB < endA;
  const getSourceSpan = (link) => link.slice(0, 2), getTargetSpan = (link) => link.slice(2);
  const sourceText = new SegmentedText(source, targets.flatMap(({ links }) => links.map(getSourceSpan)));
  const targetTexts = targets.map(({ element, links }) => ({ links, text: new SegmentedText(element, links.map(getTargetSpan)) }));
  let linkedNodes = [];

  // `fixedText` is the text that the user points at, which must not scroll.
  function highlightSpans(sourceSpans, fixedText = sourceText) {
    const nodesByText = new Map([[sourceText, []]]);
    for (const { links, text } of targetTexts) {
      const matches = links.filter((link) => sourceSpans.some((span) => overlaps(link, span)));
      nodesByText.set(text, matches.flatMap((link) => text.getNodes(getTargetSpan(link))));
      nodesByText.get(sourceText).push(...matches.flatMap((link) => sourceText.getNodes(getSourceSpan(link))));
    }
    const nodes = [...nodesByText.values()].flat();
    for (const node of linkedNodes) node.classList.toggle("linked", nodes.includes(node));
    for (const node of (linkedNodes = nodes)) node.classList.toggle("linked", true);
    for (const [text, [node]] of nodesByText) if (node && text !== fixedText) text.revealNode(node);
  }

  function listenToPointer(element, highlightPoint) {
    element.onpointermove = element.onpointerdown = (event) => highlightPoint(event.clientX, event.clientY);
    element.onpointerleave = (event) => event.pointerType === "touch" || highlightSpans([]);
  }

  listenToPointer(pointerSource, (x, y) => highlightSpans([sourceText.findSpanAtPoint(x, y)]));
  for (const { links, text } of targetTexts) {
    listenToPointer(text.element, (x, y) => {
      const span = text.findSpanAtPoint(x, y);
      highlightSpans(links.filter((link) => overlaps(getTargetSpan(link), span)), text);
    });
  }
  return (sourceSpan) => highlightSpans([sourceSpan]);
}
