// A unit's state in words, for its card in the overview and the head of its own page.

import { el, number, percent, when } from "./dom.js";

const PHASES = {
  excite: ["Exciting", "test moves, for the dynamics"],
  identify: ["Identifying", "fitting the dynamics"],
  learn: ["Learning", "varying batches on purpose"],
  watch: ["Watching", "at nominal settings"],
  correct: ["Correcting", "steering to a repair"],
  track: ["Tracking", "following a schedule"],
  probe: ["Probing", "small moves, to re-identify"],
  hold: ["▲ Holding", "actuators are frozen", "warning"],
  silent: ["▲ Unknown", "the controller is silent", "warning"],
};
export const VERDICTS = {
  good: ["✓", "Good"],
  defective: ["✕", "Defective"],
  unknown: ["?", "Unknown"],
  unjudged: ["·", "Not judged"],
};

export const isStale = (now) => !["live", "paused"].includes(now.freshness);
export const allClear = (now) => (isStale(now) ? "No alarms at the last sample" : "No active alarms");
export const heading = (now) => now.title || now.name;
export const batchName = (lot) => `Batch ${lot.name || lot.batch}`;

export function clock(now) {
  if (now.time === null) return el("span.warning", "▲ No sample has arrived");
  const age = now.age < 120 ? `${Math.round(now.age)} s` : `${Math.round(now.age / 60)} min`;
  const rate = now.rate >= 0.1 && `, ${number(now.rate, now.rate, 2)} samples/s`;
  const state = {
    live: el("span", "Live", rate),
    paused: el("b", "❚❚ Paused"),
    stale: el("span.warning", `▲ Stale: no data for ${age}`),
    stopped: el("span.warning", "■ Stopped"),
    lost: el("span.warning", "▲ Stale: not connected"),
  }[now.freshness];
  const sent = { datetime: new Date(now.ts).toJSON() };
  return [el("time", sent, when(now.time, now.time_unit)), " · ", state];
}

export function facts(now, lastBatch) {
  const fact = (name, value, detail, level = "") => el(
    "div.fact",
    { title: detail ?? "" },
    el(`strong.${level}`, el("span.quiet", { style: "font-weight:400" }, `${name} `), value),
    el("small", detail || " "),
  );
  const health = {
    learning: ["Learning", "what normal looks like"],
    normal: ["Normal", `index ${number(now.index, 1)}`],
    alarm: ["▲ Alarm", now.suspect && `suspect: ${now.suspect}`, "alarm"],
    silent: ["▲ Unknown", "the monitor is silent", "warning"],
  }[now.health] ?? ["–", "no monitor"];
  const verdict = lastBatch && VERDICTS[lastBatch.verdict];
  const forecast = now.forecast !== null && `next: ${percent(now.forecast)} likely good`;
  return [
    fact("Phase", ...(PHASES[now.phase] ?? ["Monitoring", "nothing is moved"])),
    now.measured && fact("Health", ...health),
    verdict && fact(
      "Batch",
      lastBatch.verdict === "unjudged" ? verdict[1] : verdict.join(" "),
      forecast || `the latest, ${lastBatch.name || lastBatch.batch}`,
      lastBatch.verdict,
    ),
    now.recipe && fact("Recipe", now.recipe, now.provisional ? "its model is provisional" : ""),
  ];
}

export const verdictMark = (lot) => el(
  `b.${lot.verdict}.${lot.provisional ? "provisional" : ""}`,
  VERDICTS[lot.verdict][0],
);
