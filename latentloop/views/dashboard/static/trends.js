// A unit's trends and health index: which tags are shown, their recent values, and the cursor.

import { byId, el, fill, number, when } from "./dom.js";
import { Strip } from "./strip.js";

const KEPT = 3000, SPANS = [150, 600, KEPT], PAGE = 8;

export class Trends {
  constructor(unit) {
    this.unit = unit;
    this.page = 0;
    this.cursor = null;
    this.strips = { inputs: [], outputs: [] };
    const health = { name: "Health index", unit: "alarm limit = 1", limits: [1], floor: 0 };
    this.index = new Strip({ ...health, height: 70, timeUnit: unit.time_unit });
    byId("index").append(this.index.node);
    byId("span").replaceChildren(...SPANS.map((span) => {
      return new Option(`Last ${when(span * unit.sample_time, unit.time_unit)}`, span);
    }));
    byId("span").value = SPANS[1];
    byId("filter").value = "";
    byId("finder").hidden = Math.max(unit.measurements.length, unit.actuators.length) <= PAGE;
    byId("filter").oninput = () => this.choose(0);
    byId("previous").onclick = () => this.choose(this.page - 1);
    byId("next").onclick = () => this.choose(this.page + 1);
    byId("trends").onpointerleave = () => (this.cursor = null);
    this.choose(0);
  }

  remove() {
    for (const strip of [this.index, ...this.strips.inputs, ...this.strips.outputs]) strip.remove();
  }

  /** Settle which tags to ask for. Any word of the filter may match. */
  choose(page) {
    const words = byId("filter").value.toLowerCase().split(/[\s,]+/).filter(Boolean);
    const matches = (name) => !words.length || words.some((word) => name.toLowerCase().includes(word));
    const found = (tags) => tags.map((tag) => tag.name).filter(matches);
    const [inputs, outputs] = [found(this.unit.actuators), found(this.unit.measurements)];
    const pages = Math.ceil(Math.max(inputs.length, outputs.length, 1) / PAGE);
    const paged = (names) => (names.length > PAGE ? names.slice(page * PAGE, (page + 1) * PAGE) : names);
    Object.assign(this, { page, wanted: { inputs: paged(inputs), outputs: paged(outputs) } });
    fill(byId("found"), `${inputs.length + outputs.length} tags, page ${page + 1} of ${pages}`);
    byId("previous").disabled = page === 0;
    byId("next").disabled = page + 1 >= pages;
  }

  take({ afresh, inputs, outputs, samples, health }) {
    if (afresh) {
      this.samples = samples.map(() => []);
      this.health = health.map(() => []);
      this.build("inputs", inputs, this.unit.actuators);
      this.build("outputs", outputs, this.unit.measurements);
      byId("inputs-heading").hidden = !inputs.length;
    }
    for (const [kept, fresh] of [[this.samples, samples], [this.health, health]]) {
      fresh[0] = fresh[0].map((step) => step * this.unit.sample_time);
      kept.forEach((column, at) => {
        column.push(...fresh[at]);
        column.splice(0, column.length - KEPT);
      });
    }
  }

  build(group, names, tags) {
    for (const strip of this.strips[group]) strip.remove();
    const count = this.wanted.inputs.length + this.wanted.outputs.length;
    const height = Math.min(Math.max(Math.round(520 / count), 52), 120) - (group === "inputs" ? 14 : 0);
    this.strips[group] = names.map((name, at) => {
      const tag = tags.find((each) => each.name === name);
      const timeUnit = at === names.length - 1 ? this.unit.time_unit : null;
      const strip = new Strip({ ...tag, limits: [tag.low, tag.high], height, timeUnit });
      strip.canvas.onpointermove = (event) => (this.cursor = strip.shareAt(event));
      byId(group).append(strip.node);
      return Object.assign(strip, { tag });
    });
  }

  draw(now) {
    const [times, ...columns] = this.samples, { sample_time, time_unit } = this.unit;
    const length = byId("span").value * sample_time;
    const end = Math.max(times.at(-1) ?? 0, (times[0] ?? 0) + length), start = end - length;
    const pointed = this.cursor === null ? Infinity : start + this.cursor * length;
    const at = times.findLastIndex((time) => time <= pointed);
    const cursor = this.cursor === null ? null : times[at] ?? null;
    const view = { times, start, end, cursor };
    const moment = cursor !== null && el("span.quiet", ` at ${when(cursor, time_unit)}`);
    byId("estimate-key").hidden = !now.estimates.length;
    const alarms = spells(this.health[0], this.health[2]);
    const reading = (strip, value, ...more) => {
      const flag = flagOf(strip.tag, value, cursor === null && now);
      strip.show(more, flag, el("b", strip.format(value)), moment && moment.cloneNode(true));
    };

    this.strips.inputs.forEach((strip, k) => {
      strip.draw({ ...view, lines: { input: columns[k] } });
      reading(strip, columns[k][at]);
    });
    this.strips.outputs.forEach((strip, k) => {
      const [measured, setpoint, estimate] = columns.slice(this.strips.inputs.length + 3 * k);
      strip.draw({ ...view, alarms, lines: { backdrop: measured, estimate, setpoint } });
      const beside = (name, values) => Number.isFinite(values[at])
        && el("span.quiet", ` ${name} ${strip.format(values[at])}`);
      reading(strip, measured[at], beside("setpoint", setpoint), beside("estimate", estimate));
    });
    const [healthTimes, measured] = this.health;
    this.index.draw({ ...view, alarms, shaded: true, times: healthTimes, lines: { measured } });
    this.index.show(el("b", number(now.index, 1)));
  }
}

function flagOf(tag, value, now) {
  const isActuator = "nominal" in tag;
  if (now && now.distrusted.includes(tag.name)) return el("span.flag.alarm", "Distrusted");
  if (now && now.suspect === tag.name) return el("span.flag.alarm", "Suspect");
  if (value === null) return el("span.flag.warning", "No value");
  if (isActuator) return (value === tag.low || value === tag.high) && el("span.flag.warning", "At limit");
  if (tag.high !== null && value > tag.high) return el("span.flag.warning", "▲ High");
  return tag.low !== null && value < tag.low && el("span.flag.warning", "▼ Low");
}

/** The first and last time of each run of raised flags. */
function spells(times, flags) {
  const found = [];
  flags.forEach((flag, at) => {
    if (flag && flags[at - 1]) found.at(-1)[1] = times[at];
    else if (flag) found.push([times[at], times[at]]);
  });
  return found;
}
