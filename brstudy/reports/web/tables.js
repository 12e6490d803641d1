// Lets every table be sorted, and says so when a table is wider than the page.

const NUMBER = /^(?:p [=<] )?([-+]?(?:\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?|inf))(?![\w.]|-\d)/;
const BLANKS = new Set(["", "–", "nan", "NaN"]);

// Returns the number with which a cell begins, or NaN. "0.2 lower" counts as -0.2.
function numberIn(text) {
  const found = NUMBER.exec(text);
  if (!found) return NaN;
  const value = Number(found[1].replaceAll(",", "").replace("inf", "Infinity"));
  return text.endsWith(" lower") ? -value : value;
}

// Numbers within a text count by their value, so that "lr=0.005" comes before "lr=0.01".
function compareTexts(first, second) {
  const [own, other] = [first, second].map((text) => text.split(/(\d+(?:\.\d+)?(?:e-?\d+)?)/));
  for (let i = 0; i < Math.min(own.length, other.length); i++) {
    const order = i % 2 ? own[i] - other[i] : own[i].localeCompare(other[i]);
    if (order) return order;
  }
  return own.length - other.length;
}

// In either direction, numbers come first, then texts, and blanks last.
function compareCells(first, second, sign) {
  const rank = (text) => (BLANKS.has(text) ? 2 : Number(Number.isNaN(numberIn(text))));
  if (rank(first) !== rank(second)) return rank(first) - rank(second);
  if (rank(first) === 0) return sign * (numberIn(first) - numberIn(second)) || 0;
  return sign * compareTexts(first, second);
}

// A header's first press sorts upwards, the second downwards, and the third restores the order.
function makeSortable(table) {
  const body = table.tBodies[0];
  const headers = [...(table.tHead?.rows[0]?.cells ?? [])];
  if (!body || table.querySelector("[colspan], [rowspan]")) return;
  const original = [...body.rows];
  headers.forEach((header, column) => {
    const button = document.createElement("button");
    button.type = "button";
    button.append(...header.childNodes);
    header.append(button);
    header.addEventListener("click", () => {
      const before = header.getAttribute("aria-sort");
      const rows = [...original];
      for (const each of headers) each.removeAttribute("aria-sort");
      if (before !== "descending") {
        const sign = before ? -1 : 1;
        const textOf = (row) => row.cells[column]?.textContent.trim() ?? "";
        rows.sort((first, second) => compareCells(textOf(first), textOf(second), sign));
        header.setAttribute("aria-sort", before ? "descending" : "ascending");
      }
      body.append(...rows);
    });
  });
}

// A table that a notebook shows by itself has no frame in which to scroll.
function frameOf(table) {
  if (!table.parentElement.classList.contains("table")) {
    const frame = document.createElement("div");
    frame.className = "table";
    table.replaceWith(frame);
    frame.append(table);
  }
  return table.parentElement;
}

function signalOverflow(frame) {
  const sign = document.createElement("p");
  sign.className = "overflow";
  frame.before(sign);
  const update = () => {
    const room = frame.scrollWidth - frame.clientWidth;
    const isAtEnd = frame.scrollLeft >= room - 1;
    sign.hidden = room < 1;
    sign.textContent = isAtEnd ? "← Scroll back for the first columns" : "Scroll for more columns →";
    frame.tabIndex = sign.hidden ? -1 : 0;
  };
  update();
  frame.addEventListener("scroll", update);
  new ResizeObserver(update).observe(frame);
}

for (const table of document.querySelectorAll("main table")) {
  makeSortable(table);
  signalOverflow(frameOf(table));
}
