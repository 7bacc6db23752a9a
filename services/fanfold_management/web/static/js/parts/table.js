// Lists: a table, its filters, and the way to its next page.

import { changed, here } from "../address.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { empty } from "./basics.js";

/** Each column is a heading, a function that fills a cell, and the cells' classes. */
export function table(rows, columns, { key, none }) {
  if (!rows.length) return empty(none);
  const shown = columns.filter(Boolean);
  const headings = shown.map(([label, , kind]) =>
    h("th", { scope: "col", class: kind }, label || h("span.unseen", "Actions")));
  const cells = (row) => shown.map(([, fill, kind]) => h("td", { class: kind }, fill(row)));
  return h("div.scrolls", h("table",
    h("thead", h("tr", headings)),
    h("tbody", rows.map((row) => h("tr", { key: key?.(row) }, cells(row))))));
}

/** `name` is the parameter of the address that holds this list's cursor. */
export function pager({ next }, name = "after") {
  const onward = name in here().query;
  return Boolean(onward || next) && h("footer.row.end",
    onward && h("a.button", { href: changed({ [name]: null }) }, "First page"),
    next && h("a.button", { href: changed({ [name]: next }) }, "Next page"));
}

/** Links that set the parameter `name`, and start the list again. */
export function filters(name, values, { cursor = "after", all = "All" } = {}) {
  const current = here().query[name] ?? null;
  return h("div.row", [null, ...values].map((value) =>
    h("a.chip", {
      key: value,
      href: changed({ [name]: value, [cursor]: null }),
      "aria-current": value === current && "true",
    }, value ? words(value) : all)));
}

export function search(name, label) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = changed({ [name]: event.target.elements.wanted.value, after: null });
  };
  return h("form.row", { role: "search", onsubmit },
    h("input", {
      type: "search",
      name: "wanted",
      value: here().query[name],
      placeholder: label,
      "aria-label": label,
      autocomplete: "off",
      autocapitalize: "off",
    }),
    h("button", "Find"));
}
