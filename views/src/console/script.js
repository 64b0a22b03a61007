// Served pages work without this, but for the live one. In a file, it sorts and filters changes.
"use strict";

const filter = document.querySelector("form[data-local]");
if (filter) {
  const table = document.querySelector("table.changes");
  const rows = [...table.tBodies[0].rows];
  filter.addEventListener("submit", (event) => event.preventDefault());
  filter.addEventListener("input", () => {
    const text = filter.elements.q.value.trim().toLowerCase();
    for (const row of rows) {
      const named = row.cells[0].textContent.toLowerCase().includes(text);
      row.hidden = !(named && row.dataset.tags.includes(filter.elements.only.value));
    }
    document.getElementById("no-match").hidden = rows.some((row) => !row.hidden);
  });
  table.tHead.addEventListener("click", (event) => {
    const heading = event.target.closest("button")?.parentElement;
    if (!heading) return;
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const key = (row) => sign * (row.cells[heading.cellIndex].dataset.value ?? sign * Infinity);
    for (const row of rows.toSorted((a, b) => key(a) - key(b))) table.tBodies[0].append(row);
  });
}

async function refresh() {
  try {
    const text = await (await fetch(location.href)).text();
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("live");
    if (!fresh) throw new Error("another server has the address");
    const live = document.getElementById("live");
    const regions = () => [...live.querySelectorAll(".scroll")];
    const before = regions().map((region) => [region.scrollLeft, region === document.activeElement]);
    live.replaceChildren(...fresh.children);
    regions().forEach((region, place) => {
      const [left, focused] = before[place] ?? [0, false];
      region.scrollLeft = left;
      if (focused) region.focus({ preventScroll: true });
    });
    document.getElementById("ended").hidden = true;
  } catch {
    document.getElementById("ended").hidden = false;
  }
  setTimeout(refresh, 1000);
}
if (document.getElementById("live")) setTimeout(refresh, 1000);
