// What every page shares: fetching, live regions, local times, keys and the theme.
// The server writes all markup. Scripts only move it, and set text.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// request fetches an address, and throws what the server said if it refused.
export async function request(address, options) {
  // The document's own base may hold a password, which fetch does not take.
  const url = new URL(address, location.origin + location.pathname);
  // A redirect leads to some sign-in page, which must not pass for the answer.
  const response = await fetch(url, { redirect: "error", ...options });
  if (!response.ok) {
    const body = await response.text();
    throw new Error($("#message", parse(body))?.textContent ?? body.slice(0, 200));
  }
  return response;
}

export async function fetchPage(address) {
  const page = parse(await (await request(address)).text());
  // A click is lost if what it began on is replaced before it ends.
  while ($("[data-live] :active")) await new Promise((resolve) => setTimeout(resolve, 50));
  return page;
}

// report shows why the page is out of date or, with no error, that it is not.
export function report(error) {
  $("#trouble").textContent = error ? `Not up to date: ${error.message}` : "";
}

const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const formats = {
  day: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" }),
  year: new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric" }),
  clock: new Intl.DateTimeFormat(undefined, clock),
  exact: new Intl.DateTimeFormat(undefined, { ...clock, fractionalSecondDigits: 3 }),
};

function localTime(date) {
  const days = Math.abs(Date.now() - date) / 86_400_000;
  if (days > 300) return formats.year.format(date);
  return `${formats.day.format(date)} ${formats.clock.format(date)}`;
}

// sources holds the markup that each child of a live region had when it came.
const sources = new WeakMap();
const sourceOf = (element) => element.outerHTML.replace(' aria-selected="true"', "");

function adopt(element) {
  for (const time of $$("time", element)) {
    const date = new Date(time.dateTime);
    if (isNaN(date)) continue;
    time.title = date.toString();
    time.textContent = time.closest(".clock") ? formats.exact.format(date) : localTime(date);
  }
}

// update brings each live region into line with its twin in another document. A
// child that has not changed stays, with its selection and its open folds.
export function update(page) {
  const focused = document.activeElement;
  for (const fresh of $$("[data-live]", page)) {
    const region = document.getElementById(fresh.id);
    if (!region) continue;
    for (const key of Object.keys(region.dataset)) if (!(key in fresh.dataset)) delete region.dataset[key];
    Object.assign(region.dataset, fresh.dataset);

    const held = new Map([...region.children].map((child) => [sources.get(child), child]));
    const wanted = [...fresh.children].map((child) => {
      const source = sourceOf(child);
      const same = held.get(source);
      if (held.delete(source)) return same;
      sources.set(child, source);
      adopt(child);
      return child;
    });
    const kept = new Set(wanted);
    for (const child of [...region.children]) if (!kept.has(child)) child.remove();
    let next = region.firstElementChild;
    for (const child of wanted) {
      if (child === next) next = next.nextElementSibling;
      else region.insertBefore(child, next);
    }
  }
  if (focused?.id && !focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

// keepLive calls refresh again and again while the page is in sight. It rests ten
// times as long as the last call took, so that a costly page spares the store.
export function keepLive(refresh, pause) {
  const button = $("#live");
  button.hidden = false;
  button.onclick = () => (button.ariaPressed = String(button.ariaPressed !== "true"));
  const tick = async () => {
    const began = performance.now();
    if (button.ariaPressed === "true" && !document.hidden) await refresh().then(() => report(), report);
    setTimeout(tick, Math.max(pause(), Math.min(10 * (performance.now() - began), 30_000)));
  };
  setTimeout(tick, pause());
}

const keys = {};

// onKeys sets the handlers of keys that are not typed into a field. Any other key
// presses whatever names it in data-key.
export function onKeys(handlers) {
  Object.assign(keys, handlers);
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    $(".menu[open]")?.removeAttribute("open");
    document.activeElement?.blur();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea")) return;
  const target = $$("[data-key]").find((element) => element.dataset.key === event.key);
  if (keys[event.key]) keys[event.key]();
  else if (target?.matches("input")) target.focus();
  else if (target) target.click();
  else return;
  event.preventDefault();
});

document.addEventListener("click", (event) => {
  if (!event.target.closest(".menu")) $(".menu[open]")?.removeAttribute("open");
});

// Fields left empty stay out of the address.
$("#filters")?.addEventListener("submit", (event) => {
  event.preventDefault();
  const given = [...new FormData(event.target)].filter(([, value]) => value !== "");
  location.assign(location.pathname + (given.length ? `?${new URLSearchParams(given)}` : ""));
});

$("#theme").onclick = () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = chosen === system ? "" : chosen;
  document.dispatchEvent(new Event("theme"));
  localStorage.setItem("mcpd-theme", root.dataset.theme);
};

for (const child of $$("[data-live] > *")) sources.set(child, sourceOf(child));
adopt(document);
