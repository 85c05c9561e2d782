// Keeps the panels, which the server draws, up to date. The address holds what was chosen.

import { session } from "./session.js";

const REFRESH = 10_000;
const api = session("viewer");
const form = document.getElementById("choice");
const panels = document.getElementById("panels");
const trouble = document.getElementById("trouble");
let timer;
let latest = 0;

async function fetchPanels() {
  let response;
  try {
    response = await api(`/api/dashboard${location.search}`, { timeout: 60_000 });
  } catch {
    throw new Error("The collector cannot be reached. What is shown may be out of date.");
  }
  if (response.ok) return response.text();
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.detail ?? `The collector answered ${response.status}.`);
}

function replacePanels(html) {
  const scrollers = () => [...panels.querySelectorAll(".scrolling, .wide")];
  const focusable = () => [...panels.querySelectorAll("a, [tabindex]")];
  const places = scrollers().map((each) => [each.scrollLeft, each.scrollTop]);
  const focused = focusable().indexOf(document.activeElement);
  panels.innerHTML = html;
  scrollers().forEach((each, place) => each.scrollTo(...(places[place] ?? [0, 0])));
  focusable()[focused]?.focus({ preventScroll: true });
  const alerts = panels.querySelectorAll("#alerts li").length;
  document.title = `${alerts ? `(${alerts}) ` : ""}Dashboard · biotrial`;
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const began = performance.now();
  const outcome = await fetchPanels().catch((error) => error);
  if (turn !== latest) return; // another choice has been made since
  const failed = outcome instanceof Error;
  if (failed) trouble.textContent = outcome.message;
  else replacePanels(outcome);
  trouble.hidden = !failed;
  panels.classList.toggle("stale", failed);
  if (failed || !new URLSearchParams(location.search).has("at")) {
    const took = Math.min(performance.now() - began, 20_000);
    timer = setTimeout(refresh, Math.max(REFRESH, 3 * took));
  }
}

function showChoice() {
  const chosen = new URLSearchParams(location.search);
  form.period.value = chosen.get("period") ?? (chosen.has("since") ? "" : "24h");
  for (const name of ["since", "at"]) {
    const value = chosen.get(name) ?? "";
    if (form[name].value !== value) form[name].value = value;
  }
  refresh();
}

function choose(changes) {
  const chosen = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) chosen.delete(name);
    else chosen.set(name, value);
  }
  history.pushState(null, "", `${location.pathname}?${chosen}`);
  showChoice();
}

form.addEventListener("change", ({ target: { name, value } }) => {
  if (/^[01]/.test(value) && name !== "period") return; // the year is still being typed
  const replaced = { period: { since: undefined }, since: { period: undefined } }[name];
  choose({ ...replaced, [name]: value || undefined });
});
document.getElementById("live").addEventListener("click", () => choose({ at: undefined }));
panels.addEventListener("click", (event) => {
  const link = event.target.closest("[data-choose]");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  choose({ [link.dataset.choose]: link.dataset.value });
});
addEventListener("popstate", showChoice);
showChoice();
