// A run's page. The server draws a window of its rows, and the panel of one span.
import { $, $$, fetchPage, keepLive, onKeys, report, request, update } from "./page.js";

const [scroller, rows, panel, outline] = ["#scroller", "#rows", "#span", "#outline"].map((id) => $(id));
const rowHeight = parseFloat(getComputedStyle(rows).getPropertyValue("--row"));
const lead = 80; // rows that are drawn above those in sight
const margin = 20; // how near the window's edge may come before it moves

const asked = new URLSearchParams(location.search);
const flipped = new Set(asked.getAll("flip"));
let selected = panel.dataset.span ?? "";
let view = asked.get("view") ?? "";

const rowOf = (span) => document.getElementById(`s-${span}`);
const spanOf = (row) => row.id.slice("s-".length);
const firstInSight = () => Math.floor(scroller.scrollTop / rowHeight);
const here = () => Math.max(0, firstInSight() - lead);

function query(more) {
  const pairs = [["span", selected], ...new FormData(outline), ...[...flipped].map((id) => ["flip", id]), ...Object.entries(more)];
  return `?${new URLSearchParams(pairs.filter(([, value]) => value !== ""))}`;
}

// Each part of the page heeds only its latest request.
const latest = { rows: 0, span: 0, all: 0 };
const busy = { rows: false, span: false };

async function load(part, more) {
  const mine = ++latest[part];
  busy[part] = true;
  try {
    const page = await fetchPage(query({ part, ...more }));
    if (mine !== latest[part]) return;
    update(page);
    settle();
    report();
  } finally {
    if (mine === latest[part]) busy[part] = false;
  }
}

const loadRows = (from = here()) => load("rows", { from });

async function loadSpan() {
  panel.ariaBusy = "true";
  await load("span", { view }).catch(report);
  if (!busy.span) panel.ariaBusy = null;
}

// settle puts back what the server does not know: the room that the rows outside
// the window take, the selection and the open tab.
function settle() {
  const [from, total] = [+rows.dataset.from, +rows.dataset.total];
  rows.style.height = `${total * rowHeight}px`;
  rows.style.paddingTop = `${from * rowHeight}px`;
  selected ||= panel.dataset.span ?? "";
  for (const row of $$("[aria-selected]", rows)) row.ariaSelected = null;
  rowOf(selected)?.setAttribute("aria-selected", "true");
  rows.setAttribute("aria-activedescendant", `s-${selected}`);
  const option = $("#feedback option + option");
  if (option) option.value = selected;

  const tab = $$(".tab").find((tab) => `#${tab.dataset.tab}` === location.hash) ?? $(".tab");
  for (const each of $$(".tab")) each.toggleAttribute("data-shown", each === tab);
  for (const link of $$("#tabs a")) link.ariaCurrent = link.hash === `#${tab.dataset.tab}` ? "true" : null;
}

async function followScroll() {
  const [from, total, first] = [+rows.dataset.from, +rows.dataset.total, firstInSight()];
  const [end, last] = [from + rows.childElementCount, first + scroller.clientHeight / rowHeight];
  const short = (from > 0 && first < from + margin) || (end < total && last > end - margin);
  if (!short || busy.rows || here() === from) return;
  const wanted = here();
  await loadRows(wanted);
  if (here() !== wanted) await followScroll();
}
scroller.addEventListener("scroll", () => followScroll().catch(report), { passive: true });

function select(span, how = "") {
  [selected, view] = [span, how];
  history.replaceState(null, "", `?${new URLSearchParams({ span, ...(view && { view }) })}`);
  settle();
  rowOf(span)?.scrollIntoView({ block: "nearest" });
  panel.parentElement.scrollTop = 0;
  return loadSpan();
}

// reveal selects a span that may be folded away, or outside the window.
async function reveal(span, how) {
  const hidden = span !== selected && !rowOf(span);
  select(span, how);
  if (!hidden) return;
  flipped.clear();
  outline.elements.find.value = outline.elements.levels.value = "";
  await loadRows("");
  rowOf(span)?.scrollIntoView({ block: "center" });
}

function flip(row) {
  if (!flipped.delete(spanOf(row))) flipped.add(spanOf(row));
  loadRows().catch(report);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const href = link.getAttribute("href");
  const params = new URLSearchParams(link.search);
  if (href.startsWith("#")) {
    history.replaceState(null, "", href);
    settle();
  } else if (event.target.matches("[aria-expanded] .fold")) flip(link);
  else if (href.startsWith("?span=")) reveal(params.get("span"), params.get("view") ?? "").catch(report);
  else return;
  event.preventDefault();
});
addEventListener("hashchange", settle);

function reshape(event) {
  event.preventDefault();
  if (event.type === "submit") rows.focus({ preventScroll: true });
  flipped.clear();
  scroller.scrollTop = 0;
  loadRows().catch(report);
}
outline.addEventListener("input", reshape);
outline.addEventListener("submit", reshape);

const go = (row) => row && select(spanOf(row));
const step = (side) => go(rowOf(selected) ? rowOf(selected)[side] : rows.children[firstInSight() - rows.dataset.from]);
const [down, up] = [() => step("nextElementSibling"), () => step("previousElementSibling")];
const jump = (from, edge) => loadRows(from).then(() => go(rows[edge]), report);

function outward() {
  const row = rowOf(selected);
  if (row?.ariaExpanded === "true") return flip(row);
  let parent = row;
  while (parent && +parent.ariaLevel >= +row.ariaLevel) parent = parent.previousElementSibling;
  go(parent);
}

function inward() {
  const row = rowOf(selected);
  if (row?.ariaExpanded === "false") flip(row);
  else if (row?.ariaExpanded) down();
}

onKeys({
  j: down, ArrowDown: down, k: up, ArrowUp: up, h: outward, ArrowLeft: outward, l: inward, ArrowRight: inward,
  Home: () => jump(0, "firstElementChild"),
  End: () => jump(rows.dataset.total, "lastElementChild"),
});

async function refresh() {
  const before = { ...latest, all: ++latest.all };
  const moving = busy.rows; // so the window asked for here is about to be left
  const page = await fetchPage(query({ from: rows.dataset.from, view }));
  if (before.all !== latest.all) return;
  // What the reader asked for meanwhile is newer.
  const stale = (part) => busy[part] || latest[part] !== before[part];
  if (moving || stale("rows")) $("#rows", page).remove();
  if (stale("span") || "pending" in $("#span", page).dataset) $("#span", page).remove();
  const reload = !stale("span") && !$("#span", page) && $("[data-state=running]");
  update(page);
  settle();
  if (reload) await load("span", { view });
}

const form = $("#feedback");
form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const [output, body] = [$("output", form), new URLSearchParams(new FormData(form, event.submitter))];
  form.inert = true;
  try {
    await request(form.getAttribute("action"), { method: "POST", body, headers: { Prefer: "return=minimal" } });
    form.elements.text.value = "";
    [output.className, output.value] = ["good", "Saved."];
    await refresh().catch(report);
  } catch (error) {
    [output.className, output.value] = ["bad", `Not saved: ${error.message}`];
  }
  form.inert = false;
});

settle();
scroller.scrollTop = rows.dataset.from * rowHeight;
rowOf(selected)?.scrollIntoView({ block: "center" });
if ("pending" in panel.dataset) loadSpan();
keepLive(refresh, () => ($("[data-state=running]") ? 1000 : 5000));
