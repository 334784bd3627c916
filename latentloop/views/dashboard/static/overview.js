// The tabs, and a card for each unit.

import { byId, el, fill, number } from "./dom.js";
import { allClear, clock, facts, heading, isStale, verdictMark } from "./status.js";
import { Strip } from "./strip.js";

const cards = new Map();
const link = (name) => `#unit=${encodeURIComponent(name)}`;

export function showTabs(units, chosen) {
  const tab = (href, isChosen, ...label) => el("a", { href, "aria-current": isChosen ? "page" : null }, label);
  fill(byId("tabs"), tab("#", chosen === null, "Overview"), units.map((unit) => tab(
    link(unit.name),
    unit.name === chosen,
    unit.name,
    isStale(unit) ? el("b.warning", unit.freshness === "stopped" ? "stopped" : "stale") : unit.alarms.length > 0 && el("b.alarm", `▲ ${unit.alarms.length}`),
  )));
}

export function showCards(units) {
  const names = new Set(units.map((unit) => unit.name));
  for (const [name, card] of cards) {
    if (!names.has(name)) {
      card.strip.remove();
      card.node.remove();
      cards.delete(name);
    }
  }
  units.forEach((unit, at) => {
    if (!cards.has(unit.name)) cards.set(unit.name, makeCard(unit));
    const { node, head, strip, foot } = cards.get(unit.name);
    const there = byId("cards").children[at] ?? null;
    if (there !== node) byId("cards").insertBefore(node, there);
    node.classList.toggle("stale", isStale(unit));
    fill(
      head,
      el("h2", heading(unit)),
      el("p.quiet", { style: "margin-bottom:10px" }, unit.title && `${unit.name} · `, clock(unit)),
      el("div.facts", facts(unit, unit.batches.at(-1))),
    );
    const [times, measured] = unit.spark;
    const start = times[0] ?? 0, end = times.length > 1 ? times.at(-1) : start + 1;
    strip.timeUnit = unit.time_unit;
    strip.node.hidden = measured.every((index) => index === null);
    strip.draw({ times, lines: { measured }, start, end, thinned: true });
    strip.show(el("b", number(unit.index, 1)));
    const alarms = unit.alarms.slice(0, 3).map((alarm) => el("p.alarm", `▲ ${alarm.text}`));
    fill(
      foot,
      unit.batches.length > 0 && [
        el("p.quiet", "Latest batches"),
        el("div.tiles", unit.batches.map((lot) => el("span.tile", verdictMark(lot)))),
      ],
      el("div.news", { style: "margin-top:10px" }, alarms.length ? alarms : el("p.quiet", allClear(unit))),
    );
  });
}

function makeCard(unit) {
  const index = { name: "Health index", unit: "alarm limit = 1", limits: [1], floor: 0 };
  const strip = new Strip({ ...index, height: 70, timeUnit: unit.time_unit });
  const [head, foot] = [el("div"), el("div")];
  return { node: el("a.card", { href: link(unit.name) }, head, strip.node, foot), head, strip, foot };
}
