// The small pieces that every page uses.

import { link } from "../address.js";
import { h } from "../dom.js";
import { moment, relative, words } from "../format.js";

export function logo() {
  return h("img", { src: "static/logo.svg", alt: "", width: 26, height: 26 });
}

export function heading(title, about, ...beside) {
  return h("div.heading", h("div", h("div.row", title), h("p.muted.wraps", about)), h("div.row", beside));
}

export function card(title, beside, ...content) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), beside), content);
}

export function badge(state) {
  return h("span.badge", { "data-state": state }, words(state));
}

export function banner(state, text, role) {
  return h("p.banner", { "data-state": state, role }, text);
}

export function empty(...text) {
  return h("p.empty", text);
}

export function exactly(time) {
  return time && h("time", { datetime: time }, moment(time));
}

export function roughly(time) {
  return time && h("time", { datetime: time, title: moment(time) }, relative(time));
}

export function runLink(id, label = h("code", id.slice(0, 8))) {
  return h("a", { href: link(["runs", id]) }, label);
}

export function traceLink(instance, label) {
  return instance ? h("a", { href: link(["instances", instance]) }, label) : label;
}
