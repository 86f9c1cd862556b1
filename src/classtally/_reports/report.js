"use strict";
// Sorting and filtering. The page is complete without them.

const alphabet = new Intl.Collator("en", { numeric: true });

// NaN for "n/a", and for a name that isn't a whole number.
function numberIn(cell, isName) {
  const text = cell.textContent;
  if (isName) return /^-?\d+$/.test(text) ? Number(text) : NaN;
  return text.startsWith("<") ? 0 : parseFloat(text.replaceAll(",", ""));
}

function sortBy(header) {
  const table = header.closest("table");
  const body = table.tBodies[0];
  const isName = header.classList.contains("text");
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const entries = Array.from(body.rows, (row) => {
    const cell = row.cells[header.cellIndex];
    return { row, text: cell.textContent, number: numberIn(cell, isName) };
  });
  entries.sort((a, b) => {
    const [aIsText, bIsText] = [Number.isNaN(a.number), Number.isNaN(b.number)];
    if (aIsText !== bIsText) return (aIsText - bIsText) * (isName ? sign : 1); // "n/a" stays last either way
    return sign * (aIsText ? alphabet.compare(a.text, b.text) : a.number - b.number);
  });
  body.replaceChildren(...entries.map((entry) => entry.row));
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  table.parentElement.scrollTop = 0;
}

function filterBy(input) {
  const wanted = input.value.trim().toLowerCase();
  for (const row of input.parentElement.querySelector("tbody").rows) {
    const names = Array.from(row.querySelectorAll("th"), (cell) => cell.textContent);
    row.hidden = !names.join(" ").toLowerCase().includes(wanted);
  }
}

for (const button of document.querySelectorAll(".sortable thead button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
for (const input of document.querySelectorAll(".table input")) {
  input.hidden = false;
  input.addEventListener("input", () => filterBy(input));
}
