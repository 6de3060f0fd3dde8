// Keeps the page fresh. The server renders everything but the charts.
import { drawCharts } from "./charts.js";

const REFRESH_MS = 30_000;
const TIMEOUT_MS = 90_000;

let updatedAt = new Date();

function show() {
  drawCharts();
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zones = new Set([own, "UTC", ...Intl.supportedValuesOf("timeZone")]);
  document.getElementById("zones")?.replaceChildren(...[...zones].map((zone) => new Option(zone)));
  updatedAt = new Date();
  document.getElementById("updated").textContent = `Updated ${updatedAt.toLocaleTimeString()}`;
}

function isInUse() {
  return document.querySelector("details[open]") || !getSelection().isCollapsed;
}

async function refresh() {
  const stale = document.getElementById("stale");
  const main = document.querySelector("main");
  let cause = "The dashboard's server is not answering";
  try {
    const url = location.origin + location.pathname + location.search;
    const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const fresh = page.querySelector("main");
    if (fresh && (reply.ok || main.dataset.status !== "200")) {
      const links = (root) => [...root.querySelectorAll("a")];
      const focused = links(main).indexOf(document.activeElement);
      main.replaceWith(fresh);
      links(fresh)[focused]?.focus({ preventScroll: true });
      document.querySelector(".top nav").replaceWith(page.querySelector(".top nav"));
      document.title = page.title;
      stale.hidden = true;
      return show();
    }
    cause = page.querySelector("h1")?.textContent ?? `The server answers ${reply.status}`;
  } catch (error) {
    console.warn(error);
  }
  // Old figures stay up, and say that they are old.
  stale.textContent = `${cause}. This is as of ${updatedAt.toLocaleString()}.`;
  stale.hidden = false;
}

async function keepFresh() {
  if (!document.hidden && !isInUse()) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

document.addEventListener("submit", ({ target: form }) => {
  if (form.matches("[data-filter]")) {
    form.querySelector("input[required]").name = form.querySelector("select").value;
  }
});
document.addEventListener("click", ({ target }) => {
  if (!target.closest("details")) document.querySelector("details[open]")?.removeAttribute("open");
});
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && new Date() - updatedAt > REFRESH_MS && !isInUse()) refresh();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
show();
setTimeout(keepFresh, REFRESH_MS);
