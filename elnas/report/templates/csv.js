// Saves tables as CSV. Each table with `data-csv="NAME"` gets a button that saves NAME.csv.

const BYTE_ORDER_MARK = "\ufeff"; // without it, Excel does not read UTF-8
const FORMULA = /^\s*[=+\-@＝＋－＠]|^[\t\r\n]/;

/** Returns a number as it is, and text in quotes. A leading ' keeps text from being a formula. */
function csvField(value) {
  if (typeof value === "number") return String(value);
  if (value === "") return "";
  const text = FORMULA.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function saveCsv(name, rows) {
  const lines = rows.map((row) => row.map(csvField).join(",") + "\r\n");
  const file = new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv;charset=utf-8" });
  element("a", { href: URL.createObjectURL(file), download: `${name}.csv` }).click();
}

/** Returns a cell's text, or its number without thousands separators. A dash means empty. */
function cellValue(cell) {
  const text = cell.textContent;
  if (cell.matches("th, .text")) return text;
  if (text === "" || text === "–") return "";
  const number = Number(text.replaceAll(",", ""));
  return Number.isFinite(number) ? number : text;
}

/** Returns a table's values, without the cells that are only there for the screen. */
function tableRows(table) {
  return [...table.rows].map((row) =>
    [...row.cells].filter((cell) => !cell.matches(".on-screen")).map(cellValue),
  );
}

/** Returns a button that saves what `rows` returns at the time. */
function csvButton(name, rows) {
  const button = element("button", { class: "on-screen", "data-saves": name }, "Save as CSV");
  button.addEventListener("click", () => saveCsv(name, rows()));
  return button;
}

for (const table of document.querySelectorAll("table[data-csv]")) {
  table.parentElement.after(csvButton(table.dataset.csv, () => tableRows(table)));
}
