// The page of one unit. Each panel is redrawn when a frame brings news of it.

import { offerControls, showControls } from "./controls.js";
import { bars, byId, el, fill, labelled, number, options, percent, signed, table, when } from "./dom.js";
import { showFigure } from "./figures.js";
import { VERDICTS, allClear, batchName, clock, facts, heading, isStale, verdictMark } from "./status.js";
import { Trends } from "./trends.js";

const CAUSES = {
  repair: "Repair",
  step_back: "Bounded step back toward the model",
  forecast: "Early repair, on a forecast",
  relax: "Back to nominal settings",
  schedule: "Scheduled setpoints",
};

export class UnitPage {
  constructor(unit, send) {
    Object.assign(this, { unit, lots: [], chosenBatch: null, trends: new Trends(unit) });
    offerControls(unit, send);
    const graded = unit.limits.length > 0, measured = unit.measurements.length > 0;
    byId("batch-panel").hidden = byId("map-panel").hidden = !graded;
    byId("trends").hidden = !measured;
    byId("responses-panel").hidden = !unit.actuators.length;
    byId("limit").hidden = unit.limits.length < 2;
    byId("limit").replaceChildren(new Option("Last limit broken", ""), ...options(unit.limits));
    byId("tiles").onclick = ({ target }) => {
      const batch = Number(target.closest("button")?.value);
      this.chosenBatch = batch === this.chosenBatch ? null : batch;
      this.showBatches();
    };
  }

  get wanted() {
    return { ...this.trends.wanted, limit: byId("limit").value };
  }

  time = (step) => when(step * this.unit.sample_time, this.unit.time_unit);

  show(frame) {
    if (frame.batches) this.showBatches(frame.batches);
    if ("advice" in frame) fill(byId("advice"), this.advice(frame.advice));
    if (frame.adaptation) fill(byId("adaptation"), this.adaptation(frame.adaptation));
    if (frame.log) fill(byId("log"), frame.log.length ? this.events(frame.log) : el("p.quiet", "None yet."));
    for (const name of ["map", "responses"]) {
      if (name in frame) showFigure(byId(name), frame[name], this.unit.theme);
    }
    this.trends.take(frame.trends);
    this.showPresent(frame.now);
  }

  showPresent(now) {
    this.now = now;
    byId("unit").classList.toggle("stale", isStale(now));
    fill(byId("title"), heading(now));
    fill(byId("clock"), clock(now));
    fill(byId("facts"), facts(now, this.lots.at(-1)));
    const since = (alarm) => alarm.step !== null && ` since ${this.time(alarm.step)}`;
    fill(byId("alarms"), now.alarms.length
      ? now.alarms.map((alarm) => el("p", el("span.alarm", "▲ Alarm", since(alarm), ": "), alarm.text))
      : el("p.quiet", allClear(now)));
    byId("health-panel").hidden = !(now.measured && now.health);
    fill(byId("health"), this.health(now));
    fill(
      byId("services"),
      Object.entries(now.services).map(([role, state]) => {
        return el(state === "running" ? "span" : "span.warning", `The ${role} is ${state}. `);
      }),
      now.problem && el("span.warning", `▲ Last message refused: ${now.problem} `),
      !this.unit.described && el("span.warning", "▲ The broker has no description of this unit."),
    );
    showControls(now);
    this.trends.draw(now);
  }

  health(now) {
    const [step, shares] = now.blame;
    const statistic = (name, [value, limit]) => `${name} ${number(value, limit)}, limit ${number(limit)}. `;
    const unitOf = (name) => this.unit.measurements.find((tag) => tag.name === name)?.unit;
    const title = now.health === "alarm" ? "to this alarm" : `to the last alarm, at ${this.time(step)}`;
    return [
      now.index !== null && el("p.quiet", statistic("T²", now.t2), statistic("SPE", now.spe)),
      now.distrusted.length > 0 && el("p.alarm", `▲ Distrusted: ${now.distrusted.join(", ")}`),
      shares.length > 0 && [el("h3", `Contributions ${title}`), bars(shares, percent)],
      table(["Soft sensor", "Estimate"], now.estimates.map(([name, value]) => {
        return [labelled(name, unitOf(name)), number(value, value, 4)];
      })),
    ];
  }

  /** Below the tiles is the batch that was clicked, or else the latest flagged, or else the latest. */
  showBatches(lots = this.lots) {
    this.lots = lots;
    const flagged = lots.filter((lot) => ["defective", "unknown"].includes(lot.verdict));
    const shown = lots.find((lot) => lot.batch === this.chosenBatch) ?? flagged.at(-1) ?? lots.at(-1);
    fill(byId("tally"), lots.length > 0 && `${flagged.length} flagged of the last ${lots.length}`);
    fill(byId("tiles"), lots.map((lot) => el(
      "button.tile",
      { value: lot.batch, title: `${batchName(lot)}: ${VERDICTS[lot.verdict][1]}`, "aria-current": lot === shown },
      verdictMark(lot),
      el(lot.lab_good === 0 ? "small.defective" : "small", ["✕", "✓"][lot.lab_good]),
    )));
    fill(byId("batch"), shown ? this.batch(shown) : el("p.quiet", "No batch has ended yet."));
  }

  batch(lot) {
    const values = Object.entries(lot.lab_values).map(([name, value]) => `${name} ${number(value)}`);
    const grade = ["failed", "passed"][lot.lab_good] ?? "no grade";
    const verdict = VERDICTS[lot.verdict][1] + (lot.provisional ? ", provisionally" : "");
    return [
      el("p", this.chosenBatch !== lot.batch && lot !== this.lots.at(-1) && el("span.quiet", "Last flagged: "),
        el("b", batchName(lot)), ` at ${this.time(lot.step)}: `, el(`span.${lot.verdict}`, verdict),
        lot.reason && ` (${lot.reason})`, "."),
      el("p.quiet", lot.probability !== null && `Chance of good ${percent(lot.probability)}. `,
        `Lab: ${[grade, ...values].join(", ")}.`),
      lot.blame.length > 0 && [el("h3", "← Toward defective · toward good →"), bars(lot.blame, signed, true)],
    ];
  }

  advice(setpoint) {
    if (!setpoint) return el("p.quiet", "None. No setpoint has been published.");
    const { cause, reason, batch, inputs, features, outputs, more } = setpoint;
    const move = ([name, unit, from, to]) => {
      const scale = Math.max(Math.abs(to - from), Math.abs(to) / 10, Math.abs(from) / 10);
      const shown = (value) => number(value, scale);
      return [labelled(name, unit), shown(from), el("b", shown(to)), (to > from ? "+" : "") + shown(to - from)];
    };
    return [
      el("p", el("b", CAUSES[cause]), ` at ${this.time(setpoint.step)}`,
        batch !== null && `, after batch ${this.lots.find((lot) => lot.batch === batch)?.name || batch}`, reason && `: ${reason}`, "."),
      !setpoint.feasible && el("p.warning", "▲ The model cannot vouch that this gives a good batch."),
      table(["Actuator", "Nominal", "Aim", "Change"], inputs.map(move)),
      table(["Batch feature", "Was", "Aim", "Change"], features.map(move)),
      table(["Measurement", "Setpoint"], outputs.map(([name, unit, , to]) => {
        return [labelled(name, unit), el("b", number(to, to, 4))];
      })),
      more > 0 && el("p.quiet.small", `And ${more} more, in the setpoint message.`),
    ];
  }

  adaptation({ recipe, provisional, grades, dynamics, classes, limits, steps }) {
    const parts = [
      dynamics > 0 && `Dynamics: revision ${dynamics}. `,
      classes > 0 && `Class models: revision ${classes}${recipe && ` for ${recipe}`}, after ${grades} lab grades.`,
    ];
    return [
      parts.some(Boolean) ? el("p", parts) : el("p.quiet", "No model yet."),
      provisional > 0 && el("p.warning", "▲ Provisional: the model is adapting, and no new correction is made."),
      table(["Limit", "Good ones passed", "Defective ones caught"], limits.map(([name, ...rates]) => {
        return [name, ...rates.map(percent)];
      })),
      this.events(steps),
    ];
  }

  events(events) {
    const kind = ({ level, active, code, standing }) => {
      if (!active) return el("span.quiet", "Cleared");
      if (level === "info") return el("span.quiet", code === "operator" ? "Operator" : "Info");
      return level === "alarm" ? el(standing ? "span.alarm" : "span", "▲ Alarm") : el("span.warning", "△ Warning");
    };
    return el("div.events", events.map((event) => [el("span", this.time(event.step)), kind(event), el("span", event.text)]));
  }
}
