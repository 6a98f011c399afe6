// The lists of runs, sessions and turns.
import { $, $$, fetchPage, keepLive, onKeys, report, request, update } from "./page.js";

const batch = 100; // ids in one request
const questions = new Map();

// showQuestions fills in what each run was asked, which takes a second request.
async function showQuestions() {
  const rows = $$("[data-trace]");
  const fill = () => {
    for (const row of rows) {
      const [cell, text] = [$(".question", row), questions.get(row.dataset.trace) ?? ""];
      if (cell.textContent !== text) cell.textContent = cell.title = text;
    }
  };
  fill();
  const missing = rows.filter((row) => !questions.has(row.dataset.trace)).slice(0, batch);
  if (!missing.length) return;
  const ids = new URLSearchParams(missing.map((row) => ["id", row.dataset.trace]));
  const found = await (await request(`api/questions?${ids}`)).json();
  for (const { dataset } of missing) {
    if (found[dataset.trace] || dataset.state !== "running") questions.set(dataset.trace, found[dataset.trace]);
  }
  fill();
}

function move(by) {
  const links = $$("#list .open");
  const link = links[Math.max(0, links.indexOf(document.activeElement) + by)];
  link?.focus({ preventScroll: true });
  link?.closest("#list > *").scrollIntoView({ block: "nearest" });
}
onKeys({ j: () => move(1), k: () => move(-1) });

// All of a row leads where its name does.
$("tbody#list")?.addEventListener("click", (event) => {
  if (event.target.closest("a") || !getSelection().isCollapsed) return;
  const { href } = $(".open", event.target.closest("tr"));
  if (event.ctrlKey || event.metaKey) open(href);
  else location.assign(href);
});

showQuestions().catch(report);
keepLive(
  async () => {
    update(await fetchPage(location.search));
    await showQuestions();
  },
  () => ($("[data-state=running]") ? 1000 : 2000),
);
