const body = document.querySelector("#defects tbody");
const rows = [...body.rows];
const search = document.getElementById("search");
const severity = document.getElementById("severity");
const views = [...document.querySelectorAll("[data-id]")];
const byText = new Intl.Collator("en", { numeric: true }).compare;

function filter() {
  const text = search.value.trim().toLowerCase();
  const fits = ({ dataset }) =>
    dataset.text.toLowerCase().includes(text) && ["", dataset.severity].includes(severity.value);
  const shown = new Set(rows.filter(fits).map((row) => row.dataset.id));
  for (const view of views) view.toggleAttribute("hidden", !shown.has(view.dataset.id));
  // This line is printed too, so that a filtered copy cannot pass for the whole list.
  document.getElementById("shown").textContent =
    shown.size < rows.length ? `Showing ${shown.size} of ${rows.length} defects.` : "";
}

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  rows.sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    const isNumber = "sort" in a.dataset;
    return sign * (isNumber ? a.dataset.sort - b.dataset.sort : byText(a.textContent, b.textContent));
  });
  body.append(...rows);
}

search.addEventListener("input", filter);
severity.addEventListener("change", filter);
for (const heading of document.querySelectorAll("#defects th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
