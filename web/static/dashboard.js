// Keeps the panels, which the server draws, up to date. The address holds what was chosen.

import { forgetReadings, restoreReadings } from "./dashboard-charts.js";
import { arrangeLists, search } from "./dashboard-lists.js";
import { session, signOutWith } from "./session.js";

const REFRESH = 10_000;
const $ = (id) => document.getElementById(id);
const api = session("viewer", "viewer or manager");
const { server } = $("top").dataset;
const form = $("choice");
const main = document.querySelector("main");
const panels = [...main.querySelectorAll("[data-panel]")];
let timer;
let latest = 0;
let shown = null; // the query and the time of what is on the page

/** Gives the answer's text, or throws an error that says whether the request itself is at fault. */
async function request(path, options) {
  let response, text;
  try {
    response = await api(path, { timeout: 60_000, ...options });
    text = await response.text();
  } catch {
    throw new Error(`The ${server} cannot be reached.`);
  }
  if (response.ok) return text;
  const json = response.headers.get("Content-Type") === "application/json";
  const cause = json ? JSON.parse(text).detail : `The ${server} answered ${response.status}`;
  const sentence = `${cause[0].toUpperCase()}${cause.slice(1).replace(/\.$/, "")}.`;
  throw Object.assign(new Error(sentence), { refused: response.status === 422 });
}

function replacePanels(html) {
  const same = shown?.query === location.search;
  const focusable = () => [...main.querySelectorAll("[data-panel] :is(a, button, summary, svg)")];
  const focused = focusable().indexOf(document.activeElement);
  const folds = [...main.querySelectorAll("details")].map(({ id, open }) => [id, open]);
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const panel of panels) panel.replaceChildren(...fresh.getElementById(panel.id).childNodes);
  Object.assign($("place").dataset, fresh.getElementById("place").dataset);
  if (same) {
    for (const [id, open] of folds) $(id)?.toggleAttribute("open", open);
    restoreReadings();
  } else {
    forgetReadings();
    search.value = history.state?.search ?? "";
  }
  arrangeLists();
  if (same) focusable()[focused]?.focus({ preventScroll: true });
  else scrollTo(0, history.state?.scroll ?? 0);
  const waiting = Number($("place").dataset.waiting);
  document.title = `${waiting ? `(${waiting}) ` : ""}Dashboard · biotrial`;
  shown = { query: location.search, at: new Date() };
}

function showRefusal({ message }) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  for (const panel of panels) panel.replaceChildren();
  const [cause, names = ""] = message.split(/; (?=(?:the database|it) has)/);
  const card = make("section", { id: "refusal", className: "card" });
  card.append(
    make("h2", { textContent: cause }),
    make("a", { href: "?", textContent: "Show everything" }),
    make("p", { className: "muted small", textContent: names.replace(/^./, (first) => first.toUpperCase()) }),
  );
  $("attention").append(card);
  arrangeLists();
  shown = null;
}

function showTrouble(error) {
  const at = shown?.at.toLocaleString([], { weekday: "short", hour: "2-digit", minute: "2-digit" });
  const age = at ? ` What is shown is from ${at}.` : "";
  $("trouble").textContent = error ? `${error.message}${age} Trying again…` : "";
  $("trouble").hidden = !error;
  main.classList.toggle("stale", Boolean(error));
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const began = performance.now();
  const outcome = await request(`/api/dashboard${location.search}`).catch((error) => error);
  if (turn !== latest) return; // another choice has been made since
  const failed = outcome instanceof Error;
  main.ariaBusy = "false";
  showTrouble(failed && !outcome.refused ? outcome : null);
  if (outcome.refused) showRefusal(outcome);
  else if (!failed) replacePanels(outcome);
  if (failed || $("place").dataset.past === "0") {
    const took = Math.min(performance.now() - began, 20_000);
    timer = setTimeout(refresh, Math.max(REFRESH, 3 * took));
  }
}

function showChoice() {
  const chosen = new URLSearchParams(location.search);
  const period = chosen.has("since") ? "dates" : (chosen.get("period") ?? "24h");
  form.period.value = period;
  if (!form.period.value) form.period.add(new Option(period.slice(0, 10), period, false, true));
  $("dates").hidden = period !== "dates" && !chosen.has("at");
  for (const name of ["since", "at"]) {
    const value = chosen.get(name)?.slice(0, 16) ?? "";
    if (form[name].value !== value) form[name].value = value;
  }
  main.ariaBusy = "true";
  refresh();
}

/** Going back returns to the same search and the same place in the list. */
function go(query, { stay = false } = {}) {
  const here = { search: search.value, scroll: scrollY };
  history.replaceState(here, "");
  history.pushState(stay ? here : null, "", location.pathname + query);
  showChoice();
}

form.addEventListener("change", ({ target: { name, value } }) => {
  if (value === "dates") {
    $("dates").hidden = false;
    return;
  }
  if (/^[01]/.test(value) && name !== "period") return; // the year is still being typed
  const chosen = new URLSearchParams(location.search);
  chosen.delete({ period: "since", since: "period" }[name]);
  if (value) chosen.set(name, value);
  else chosen.delete(name);
  go(`?${chosen}`, { stay: true });
});
main.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.search);
});
history.scrollRestoration = "manual";
addEventListener("popstate", showChoice);
// A phone that wakes has had no timers, and must not show the morning's figures as the present.
document.addEventListener("visibilitychange", () => document.hidden || showChoice());
// The tables' headings stick just under this.
new ResizeObserver(() => main.style.setProperty("--top", `${$("top").offsetHeight}px`)).observe($("top"));
signOutWith($("sign-out"), "viewer");
if ($("act")) (await import("./dashboard-acts.js")).offerActs(request, refresh);
showChoice();
