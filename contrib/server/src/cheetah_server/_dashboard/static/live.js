// Keeps a page current. The server renders everything: this fetches the page again and brings the parts marked
// data-live into line with it, node by node, so that focus, selection and scrolling survive.

const RETRY_MS = 3000;
const ONWARD_MS = 50;
const BYTES_PER_MS = 200; // A heavy page is fetched less often.
const PAUSES_PER_FETCH = 5; // So is one that takes the server long.
const MOST_OUTPUT_CHARS = 2_000_000;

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

/** The address holds a period in UTC, and the reader writes it in their own zone. */
function localizePeriod() {
  for (const note of document.querySelectorAll("[data-utc]")) note.remove();
  for (const input of document.querySelectorAll("input")) {
    if (input.type !== "datetime-local") continue;
    if (input.defaultValue) {
      const date = new Date(`${input.defaultValue}Z`);
      input.defaultValue = new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
    }
    input.form?.addEventListener("formdata", ({ formData }) => {
      const date = new Date(input.value);
      if (!Number.isNaN(date.getTime())) formData.set(input.name, date.toISOString());
    });
  }
}

/**
 * Output is added to, so what the reader is looking at stays where it is.
 * @param {HTMLElement} current
 * @param {HTMLElement} fresh
 */
function grow(current, fresh) {
  const text = /** @type {Element} */ (current.firstElementChild);
  const added = [...(fresh.firstElementChild?.childNodes ?? [])];
  const { scrollTop, scrollHeight } = current; // It scrolls from its end, so the top is negative.
  if (fresh.dataset.floor === current.dataset.stop) text.append(...added);
  else text.replaceChildren(...added);
  current.dataset.stop = fresh.dataset.stop;
  if (scrollTop < -1) current.scrollTop = scrollTop - (current.scrollHeight - scrollHeight);
}

/** @param {HTMLAnchorElement} gap A link that stands for output which is left out. */
async function fill(gap) {
  const { page } = await fetchPage(gap.href);
  const text = page?.querySelector(".terminal pre");
  if (!text) return location.assign(gap.href);
  const next = /** @type {HTMLElement | null} */ (text.querySelector(".gap") ?? gap.closest(".terminal"));
  gap.replaceWith(...text.childNodes);
  next?.focus({ preventScroll: true });
}

/** This page, with only the output that is new. Much output starts afresh, unless someone is reading back in it. */
function nextAddress() {
  const address = new URL(location.href);
  for (const terminal of document.querySelectorAll("div")) {
    const { lane, stop = "" } = terminal.dataset;
    if (lane && (terminal.scrollTop < -1 || terminal.textContent.length < MOST_OUTPUT_CHARS)) {
      address.searchParams.set(lane, stop);
    }
  }
  return address.href;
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
  if (current instanceof HTMLElement && fresh instanceof HTMLElement && current.dataset.lane) {
    grow(current, fresh);
  } else if (current instanceof Element && fresh instanceof Element) {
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
 * @param {string} address
 * @returns {Promise<{status: number, page: Document | null, bytes: number}>}
 */
function fetchPage(address) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", address);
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
  let isAnswered = true;
  toggle.hidden = !pauseMs;
  while (pauseMs) {
    const onward = /** @type {HTMLAnchorElement | null} */ (document.querySelector("[data-onward]"));
    await new Promise((resolve) => setTimeout(resolve, onward && isAnswered ? ONWARD_MS : pauseMs));
    if (paused || document.hidden) continue;
    const began = performance.now();
    const { status, page, bytes } = await fetchPage(onward?.href ?? nextAddress());
    const tookMs = performance.now() - began;
    if (paused) continue;
    if (status === 401 || status === 404) return location.reload();
    isAnswered = Boolean(page);
    show(page ? "Live" : "Reconnecting");
    if (page && onward) history.replaceState(null, "", onward.href);
    if (page) adopt(page);
    pauseMs = page ? Number(page.body.dataset.refreshMs) : RETRY_MS;
    if (page) pauseMs &&= Math.max(pauseMs, bytes / BYTES_PER_MS, Math.min(tookMs * PAUSES_PER_FETCH, RETRY_MS));
  }
  toggle.hidden = true;
}

toggle.addEventListener("click", () => {
  paused = !paused;
  show(paused ? "Paused" : "Live");
});
document.addEventListener("click", (event) => {
  const { target } = event;
  // The second click of a double click lands on whatever the first has brought up.
  if (event.detail > 1 && target instanceof Element && target.closest("form[method=post] button")) {
    event.preventDefault();
  } else if (target instanceof HTMLAnchorElement && target.matches("[data-lane] .gap")) {
    event.preventDefault();
    fill(target);
  }
});
localizeTimes(document);
localizePeriod();
follow();
