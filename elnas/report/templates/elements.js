// DOM helpers. Text is always inserted as text nodes, so a class name can never become markup.
"use strict";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

function populate(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function element(tag, attributes = {}, ...children) {
  return populate(document.createElement(tag), attributes, children);
}

function svgElement(tag, attributes = {}, ...children) {
  return populate(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

function byId(id) {
  return document.getElementById(id);
}

function cssColor(color) {
  return `rgb(${color.join(",")})`;
}

/** Returns a class name with its colour swatch. */
function nameTag(item) {
  const swatch = element("i", { class: "swatch", style: `background: ${cssColor(item.color)}` });
  return element("span", { class: "name" }, swatch, item.name);
}

/** Returns the elements that list [term, value] pairs, followed by lines of text. */
function readout(lines, pairs) {
  const list = pairs.flatMap(([term, value]) => [
    element("dt", {}, term),
    element("dd", {}, value),
  ]);
  return [element("dl", {}, ...list), ...lines.map((line) => element("p", {}, line))];
}

/** Fills a tooltip with a readout, and places it next to a point of its parent. */
function showTip(tip, point, lines, pairs) {
  const distance = 24;
  tip.replaceChildren(...readout(lines, pairs));
  tip.hidden = false;
  const beside = (middle, size, room) =>
    middle + distance + size <= room ? middle + distance : Math.max(middle - distance - size, 0);
  const x = beside(point.x, tip.offsetWidth, tip.parentElement.clientWidth);
  const y = beside(point.y, tip.offsetHeight, tip.parentElement.clientHeight);
  tip.style.translate = `${Math.round(x)}px ${Math.round(y)}px`;
}

/** Returns where a pointer event lies in an element, in CSS pixels. */
function pointIn(target, event) {
  const box = target.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}
