// Keeps a page current. The server renders everything: this fetches the page again and brings the parts marked
// data-live into line with it, node by node, so that focus, selection and scrolling survive.

const RETRY_MS = 3000;
const BYTES_PER_MS = 200; // A heavy page is fetched less often.

const toggle = /** @type {HTMLButtonElement} */ (document.getElementById("live"));
const clock = /** @type {const} */ ({ hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
const thisYear = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...clock });
const anyYear = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric", ...clock });

let paused = false;

/** @param {Document} page */
function localizeTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.title = time.textContent;
    time.textContent = (date.getFullYear() === new Date().getFullYear() ? thisYear : anyYear).format(date);
  }
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

/**
 * @param {Node} current
 * @param {Node} fresh A node of the same identity.
 */
function morph(current, fresh) {
  if (current.isEqualNode(fresh)) return;
  if (current instanceof Element && fresh instanceof Element) {
    for (const { name } of [...current.attributes]) {
      if (name !== "open" && !fresh.hasAttribute(name)) current.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (current.getAttribute(name) !== value) current.setAttribute(name, value);
    }
    morphChildren(current, fresh);
  } else if (current instanceof CharacterData && fresh instanceof CharacterData) {
    if (fresh.data.startsWith(current.data)) current.appendData(fresh.data.slice(current.length));
    else current.data = fresh.data;
  }
}

/**
 * @param {Element} current
 * @param {Element} fresh
 */
function morphChildren(current, fresh) {
  const wanted = [...fresh.childNodes];
  const unmatched = Map.groupBy([...current.childNodes], identity);
  const matches = wanted.map((node) => unmatched.get(identity(node))?.shift());
  for (const node of [...unmatched.values()].flat()) node.remove();
  // Only text and new elements are put in place, since moving an element would take its focus away.
  let next = current.firstChild;
  wanted.forEach((node, index) => {
    const match = matches[index];
    if (match instanceof Element) next = match.nextSibling;
    else if (match && match === next) next = match.nextSibling;
    else current.insertBefore(match ?? node, next);
    if (match) morph(match, node);
  });
}

/**
 * For a list of things to approve. Nothing in it moves, or a click could land on another request's button:
 * what has been decided stays, disabled, and what is new goes at the end.
 * @param {Element} current
 * @param {Element} fresh
 */
function extend(current, fresh) {
  for (const card of current.children) card.toggleAttribute("inert", !fresh.ownerDocument.getElementById(card.id));
  current.append(...[...fresh.querySelectorAll("[data-stays]")].filter(({ id }) => !document.getElementById(id)));
}

/**
 * XMLHttpRequest parses HTML without a string ever passing through a sink that the page's policy forbids.
 * @returns {Promise<{status: number, page: Document | null, bytes: number}>}
 */
function fetchPage() {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", location.href);
    request.responseType = "document";
    request.timeout = 30_000;
    request.onreadystatechange = () => {
      const { readyState, status } = request;
      if (readyState === request.DONE) {
        resolve({ status, page: request.responseXML, bytes: Number(request.getResponseHeader("Content-Length")) });
      } else if (status !== 200) {
        resolve({ status, page: null, bytes: 0 });
        request.abort(); // The sign-in page's inline style would be reported as a breach of this page's policy.
      }
    };
    request.send();
  });
}

/** @param {"Live" | "Paused" | "Reconnecting"} state */
function show(state) {
  if (toggle.dataset.state !== state) toggle.textContent = toggle.dataset.state = state;
}

/** @param {Document} page */
function adopt(page) {
  localizeTimes(page);
  for (const current of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(current.id);
    if (fresh) (current.querySelector("[data-stays]") ? extend : morph)(current, fresh);
  }
}

async function follow() {
  let pauseMs = Number(document.body.dataset.refreshMs);
  toggle.hidden = !pauseMs;
  while (pauseMs) {
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    if (paused || document.hidden) continue;
    const { status, page, bytes } = await fetchPage();
    if (paused) continue;
    if (status === 401 || status === 404) return location.reload();
    show(page ? "Live" : "Reconnecting");
    if (page) adopt(page);
    pauseMs = page ? Number(page.body.dataset.refreshMs) : RETRY_MS;
    pauseMs &&= Math.max(pauseMs, bytes / BYTES_PER_MS);
  }
  toggle.hidden = true;
}

toggle.addEventListener("click", () => {
  paused = !paused;
  show(paused ? "Paused" : "Live");
});
// The second click of a double click lands on whatever the first has brought up.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target instanceof Element && event.target.closest("form[method=post] button")) {
    event.preventDefault();
  }
});
localizeTimes(document);
follow();
