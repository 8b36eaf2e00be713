// An element's ARIA role and states. Where the standards leave a choice, this follows Chromium's accessibility tree.

import { drawnParent, is, lineage, remembered } from "./base.js";

/** @param {string} text */
export const setOf = (text) => new Set(text.split(/\s+/));

export const WIDGETS = setOf(`button checkbox combobox link listbox menuitem menuitemcheckbox menuitemradio meter option
  progressbar radio radiogroup scrollbar searchbox slider spinbutton switch tab textbox treeitem`);
export const ROLES = new Set([
  ...WIDGETS,
  ...setOf(`alert alertdialog application article banner blockquote caption cell code columnheader comment complementary
    contentinfo definition deletion dialog document emphasis feed figure form generic graphics-document graphics-object
    graphics-symbol grid gridcell group heading iframe img insertion list listitem log main mark marquee math menu menubar
    navigation note paragraph region row rowgroup rowheader search sectionfooter sectionheader separator status strong subscript
    suggestion superscript table tablist tabpanel term time timer toolbar tooltip tree treegrid`),
]);

const SECTIONS = "article, aside, nav, section, [role=article], [role=complementary], [role=navigation]";
const LABELLED = "[aria-label]:not([aria-label='']), [aria-labelledby], [title]:not([title=''])";
// These keep their role even if they are told to have none.
const IRREPRESSIBLE = "a[href], button, iframe, input, select, summary, textarea, [tabindex], [aria-label], [aria-labelledby], [aria-describedby]";
const CHECKABLE = setOf("checkbox menuitemcheckbox menuitemradio radio switch");

const INPUT_ROLES = new Map(
  Object.entries({
    button: "button", checkbox: "checkbox", file: "button", hidden: "", image: "button", number: "spinbutton",
    radio: "radio", range: "slider", reset: "button", search: "searchbox", submit: "button",
  }),
);

/** @param {Element} element @param {string} css */
function isInside(element, css) {
  return lineage(drawnParent(element)).some((each) => is(each, css));
}

/** That of the table round a row or a cell. @param {Element} part @returns {string} */
function tableRole(part) {
  const table = part.closest("table");
  return table ? roleOf(table) : "";
}

/** @param {Element} cell */
function headerRole(cell) {
  const scope = cell.getAttribute("scope")?.toLowerCase();
  if (scope) return scope.startsWith("row") ? "rowheader" : "columnheader";
  const row = cell.parentElement;
  const beside = [cell.previousElementSibling, cell.nextElementSibling, row?.firstElementChild, row?.lastElementChild];
  return beside.some((other) => other?.localName === "td" && other.hasChildNodes()) ? "rowheader" : "columnheader";
}

/** @type {Map<string, string | ((element: any) => string)>} */
const BY_TAG = new Map(
  Object.entries({
    address: "group", article: "article", blockquote: "blockquote", button: "button", caption: "caption", code: "code",
    dd: "definition", del: "deletion", details: "group", dfn: "term", dialog: "dialog", dt: "term", em: "emphasis",
    fieldset: "group", figure: "figure", form: "form", frame: "iframe", h1: "heading", h2: "heading", h3: "heading",
    h4: "heading", h5: "heading", h6: "heading", hgroup: "group", hr: "separator", iframe: "iframe", ins: "insertion",
    main: "main", mark: "mark", math: "math", menu: "list", meter: "meter", nav: "navigation", ol: "list",
    optgroup: "group", option: "option", output: "status", p: "paragraph", progress: "progressbar", s: "deletion",
    search: "search", strong: "strong", sub: "subscript", summary: "button", sup: "superscript", svg: "img",
    table: "table", textarea: "textbox", time: "time", ul: "list",
    a: (/** @type {Element} */ link) => (is(link, ":any-link") ? "link" : ""),
    area: (/** @type {Element} */ link) => (is(link, ":any-link") ? "link" : ""),
    aside: (/** @type {Element} */ aside) => (is(aside, LABELLED) || !isInside(aside, SECTIONS) ? "complementary" : ""),
    footer: (/** @type {Element} */ footer) => (isInside(footer, `main, [role=main], ${SECTIONS}`) ? "sectionfooter" : "contentinfo"),
    header: (/** @type {Element} */ header) => (isInside(header, `main, [role=main], ${SECTIONS}`) ? "sectionheader" : "banner"),
    img: (/** @type {Element} */ image) => (is(image, `[alt='']:not(${LABELLED})`) ? "" : "img"),
    input: (/** @type {HTMLInputElement} */ input) => {
      const role = INPUT_ROLES.get(input.type) ?? "textbox";
      return input.list && ["searchbox", "spinbutton", "textbox"].includes(role) ? "combobox" : role;
    },
    li: (/** @type {Element} */ item) => (is(item, ":is(ul, ol, menu)[role]:not([role=list], [role=directory]) > *") ? "" : "listitem"),
    section: (/** @type {Element} */ section) => (is(section, LABELLED) ? "region" : ""),
    select: (/** @type {HTMLSelectElement} */ select) => (select.size > 1 || (select.multiple && select.size !== 1) ? "listbox" : "combobox"),
    td: (/** @type {Element} */ cell) => tableRole(cell) && (tableRole(cell).endsWith("grid") ? "gridcell" : "cell"),
    tfoot: (/** @type {Element} */ rows) => tableRole(rows) && "rowgroup",
    th: (/** @type {Element} */ cell) => tableRole(cell) && headerRole(cell),
    thead: (/** @type {Element} */ rows) => tableRole(rows) && "rowgroup",
    tr: (/** @type {Element} */ row) => tableRole(row) && "row",
  }),
);

/** @param {Element} element */
function statedRole(element) {
  const words = element.getAttribute("role")?.toLowerCase().split(/\s+/) ?? [];
  const roles = words.map((word) => (word === "image" ? "img" : word === "presentation" ? "none" : word));
  return roles.find((role) => role === "none" || role.startsWith("doc-") || (ROLES.has(role) && (role !== "region" || is(element, LABELLED))));
}

/** Empty for an element that has none. @type {(element: Element) => string} */
export const roleOf = remembered((element) => {
  const stated = element.hasAttribute("role") ? statedRole(element) : undefined;
  if (stated === "generic" || (stated === "none" && !is(element, IRREPRESSIBLE))) return "";
  if (stated && stated !== "none") return stated;
  if (element.hasAttribute("contenteditable") && is(element, ":read-write:not(input, td, th)")) return "textbox";
  const usual = BY_TAG.get(element.localName) ?? "";
  return typeof usual === "string" ? usual : usual(element);
});

/** CSS for all that might have a role, and for little else. @param {string} role */
export function candidatesFor(role) {
  const varying = {
    banner: "header", cell: "td", columnheader: "th", combobox: "input, select", complementary: "aside", contentinfo: "footer",
    generic: "*", gridcell: "td", img: "img", link: "a, area", listbox: "select", listitem: "li", region: "section", row: "tr",
    rowgroup: "thead, tfoot", rowheader: "th", sectionfooter: "footer", sectionheader: "header", textbox: "input, [contenteditable]",
  }[role];
  const tags = [...BY_TAG.keys()].filter((tag) => BY_TAG.get(tag) === role);
  return ["[role]", ...tags, varying ?? (new Set(INPUT_ROLES.values()).has(role) ? "input" : [])].flat().join();
}

/** @param {Element} element */
export function isCheckable(element) {
  return is(element, "input:is([type=checkbox], [type=radio]), [aria-checked]") || CHECKABLE.has(roleOf(element));
}

/** @param {Element} element @returns {boolean | "mixed"} */
export function checkedOf(element) {
  if (is(element, "input:is([type=checkbox], [type=radio])")) return is(element, "[type=checkbox]:indeterminate") ? "mixed" : is(element, ":checked");
  return is(element, "[aria-checked=mixed]") ? "mixed" : is(element, "[aria-checked=true]");
}

/** Null if it neither opens nor closes. @param {Element} element */
export function expandedOf(element) {
  if (is(element, "[aria-expanded=true], details[open] > summary")) return true;
  return is(element, "[aria-expanded=false], details > summary") ? false : null;
}

/** @param {Element} element */
export function levelOf(element) {
  return Number(element.getAttribute("aria-level") ?? /^h([1-6])$/.exec(element.localName)?.[1] ?? (roleOf(element) === "heading" ? 2 : 0));
}
