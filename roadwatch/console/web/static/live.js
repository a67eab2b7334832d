// Keeps the page current: asks often whether anything has changed, then fetches the page again and patches it in.
// Polling, unlike a stream, passes any proxy and needs no connection for each open tab.

const POLL_MS = 700;
const REFRESH_MS = 4000; // for what changes without an alert, such as positions and clocks
const PATIENCE_MS = 8000;

const page = document.getElementById("page");
const offline = document.getElementById("offline");
let refreshedAt = Date.now();
let isStale = false;
let wake = () => {};

// Patching, not replacing, keeps focus, open sections and a map's zoom. Children are matched by id, else by order.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old.localName.includes("-")) return; // a map or a chart draws its own inside
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  const keyOf = (node) => node.id || node.nodeName;
  const unused = new Map();
  for (const child of old.childNodes) {
    if (!unused.has(keyOf(child))) unused.set(keyOf(child), []);
    unused.get(keyOf(child)).push(child);
  }
  const children = [...fresh.childNodes].map((child) => {
    const match = unused.get(keyOf(child))?.shift();
    if (match) patch(match, child);
    return match ?? child;
  });
  for (const child of [...unused.values()].flat()) child.remove();
  let place = old.firstChild;
  for (const child of children) {
    if (child === place) place = place.nextSibling;
    else old.insertBefore(child, place);
  }
}

async function get(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status >= 500) throw new Error(response.statusText);
  // Signed out, or what the page showed is gone: loading it again leads to the right place.
  if (!response.ok || response.redirected) location.reload();
  return response;
}

async function update() {
  const { items } = await (await get("/api/groups")).json();
  const changes = items.reduce((sum, group) => sum + group.changes, 0);
  if (!isStale && changes === Number(page.dataset.changes) && Date.now() - refreshedAt < REFRESH_MS) return;
  isStale = false;
  const fresh = new DOMParser().parseFromString(await (await get(location.href)).text(), "text/html");
  if (!fresh.getElementById("page")) return;
  patch(page, fresh.getElementById("page"));
  document.body.dataset.csrf = fresh.body.dataset.csrf;
  refreshedAt = Date.now();
}

function showOffline() {
  const style = { dateStyle: "medium", timeStyle: "long", timeZone: page.dataset.zone || undefined };
  const when = new Date(refreshedAt).toLocaleString("en-GB", style);
  offline.textContent = `Connection lost. This page is as it was at ${when}. Trying again…`;
  offline.hidden = false;
}

function refreshNow() {
  isStale = true;
  wake();
}
document.addEventListener("visibilitychange", refreshNow);
document.addEventListener("changed", refreshNow);

// Maps and charts paint their own colours, so they must draw again when the screen turns dark for the night.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const drawn of document.querySelectorAll("road-map, line-chart")) Object.assign(drawn.dataset, drawn.dataset);
});

(async () => {
  for (let failures = 0; ; ) {
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, POLL_MS);
    });
    if (document.hidden) continue;
    try {
      await update();
      failures = 0;
      offline.hidden = true;
    } catch {
      isStale = true;
      if (++failures > 1 || Date.now() - refreshedAt > PATIENCE_MS) showOffline();
    }
  }
})();
