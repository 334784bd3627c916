// A strip chart on a canvas. A dozen of them are redrawn for every frame, which Plotly is too slow for.

import { el, fill, labelled, number } from "./dom.js";

const LEFT = 46, RIGHT = 4, TOP = 5, BOTTOM = 5, AXIS = 28;
const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue(`--${name}`);
const PENS = {
  measured: { colour: colour("grey"), width: 1, dash: [] },
  backdrop: { colour: "#8d96a0", width: 1, dash: [] },
  input: { colour: colour("grey"), width: 1.25, dash: [], held: true },
  setpoint: { colour: colour("blue"), width: 2, dash: [6, 3], held: true },
  estimate: { colour: colour("ink"), width: 1.75, dash: [] },
  limit: { colour: colour("ink"), width: 1, dash: [1, 3] },
  grid: { colour: colour("grid"), width: 1, dash: [] },
  cursor: { colour: colour("ink"), width: 1, dash: [] },
};
const INK = colour("grey"), TINT = colour("alarm-tint"), ALARM = colour("alarm"), MARK = colour("blue-tint");
const resized = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    target.shownWidth = contentRect.width;
    target.redraw?.(); // a new strip would stay blank until the next frame, which may never come
  }
});

export class Strip {
  /** `limits` are always in view. One that is `timed` has the time axis below it. */
  constructor({ name, unit, limits = [], floor = Infinity, height = 48, timed = false }) {
    Object.assign(this, { floor, timed, limits: limits.filter((limit) => limit !== null) });
    this.height = height + (timed ? AXIS : 0);
    const label = labelled(name, unit);
    this.canvas = el("canvas", { style: `height:${this.height}px`, role: "img", "aria-label": label });
    this.reading = el("span.reading");
    const tag = el("span.tag", { title: label }, label);
    this.node = el("div.strip", el("div.label", tag, this.reading), this.canvas);
    this.range = [0, 0];
    resized.observe(this.canvas);
  }

  remove() {
    resized.unobserve(this.canvas);
    this.node.remove();
  }

  get plotWidth() {
    return this.canvas.shownWidth - LEFT - RIGHT;
  }

  /** How far along the time axis, from 0 to 1, a place on the screen is. */
  shareAt(x) {
    return Math.min(Math.max((x - this.canvas.getBoundingClientRect().left - LEFT) / this.plotWidth, 0), 1);
  }

  format = (value) => number(value, this.range[1] - this.range[0]);
  show = (...parts) => fill(this.reading, parts);

  /** `lines` maps a pen to its values at the steps `times`. Lost samples leave a gap. */
  draw(what) {
    const { times, lines, start, end, axis, version, marked, thinned = false, alarms = [], shaded = false, cursor = null } = what;
    this.canvas.redraw = () => this.draw(what);
    const width = this.canvas.shownWidth;
    const picture = String([version, times.at(-1), start, end, cursor, marked, this.limits, alarms.at(-1), width, devicePixelRatio]);
    if (picture === this.picture) return;
    this.picture = picture;
    const first = times.findLastIndex((time) => time < start) + 1, last = times.findLastIndex((time) => time <= end) + 1;
    this.rescale(Object.values(lines), first, last);
    if (!width) return;
    const pen = this.clear(width);
    const bottom = this.height - BOTTOM - (this.timed ? AXIS : 0);
    const [low, high] = this.range;
    const x = (time) => LEFT + ((time - start) / (end - start)) * (width - LEFT - RIGHT);
    const y = (value) => bottom - ((value - low) / (high - low)) * (bottom - TOP);
    const rule = (kind, ...ends) => stroke(pen, PENS[kind], () => {
      pen.moveTo(ends[0], ends[1]);
      pen.lineTo(ends[2], ends[3]);
    });
    const level = (kind, value) => rule(kind, LEFT, crisp(y(value)), width - RIGHT, crisp(y(value)));

    if (marked && marked[1] >= start) {
      const left = x(Math.max(marked[0], start));
      pen.fillStyle = MARK;
      pen.fillRect(left, 0, Math.max(x(marked[1]) - left, 2), bottom);
    }
    for (const [from, to] of alarms.filter(([, to]) => to >= start)) {
      const left = x(Math.max(from, start)), length = Math.max(x(to) - left, 2);
      pen.fillStyle = TINT;
      if (shaded) pen.fillRect(left, 0, length, bottom);
      pen.fillStyle = ALARM;
      pen.fillRect(left, 0, length, 2);
    }
    Object.assign(pen, { fillStyle: INK, textAlign: "right", textBaseline: "middle" });
    for (const [value, text] of ticks(low, high, (bottom - TOP) / 15)) {
      level("grid", value);
      pen.fillText(text, LEFT - 5, y(value), LEFT - 6);
    }
    pen.textAlign = "center";
    for (const [time, text] of axis?.ticks(width) ?? []) {
      rule("grid", crisp(x(time)), TOP, crisp(x(time)), bottom);
      if (this.timed && x(time) < width - 20) pen.fillText(text, x(time), bottom + 11);
    }
    if (this.timed) pen.fillText(axis.title, (LEFT + width) / 2, bottom + 25);
    for (const limit of this.limits) level("limit", limit);
    const jump = (at) => times[at] - times[at - 1] || 0;
    const followsGap = (at) => jump(at) > Math.max(1.5 * jump(at - 1), 1.5 * jump(at + 1), thinned ? (end - start) / 25 : 0);
    for (const [kind, values] of Object.entries(lines)) {
      stroke(pen, PENS[kind], () => {
        for (let at = first; at < last; at++) {
          if (values[at] === null) continue;
          const joined = at > first && values[at - 1] !== null && !followsGap(at);
          if (!joined) pen.moveTo(x(times[at]) - 1, y(values[at]));
          else if (PENS[kind].held) pen.lineTo(x(times[at - 1]), y(values[at]));
          pen.lineTo(x(times[at]), y(values[at]));
        }
      });
    }
    if (cursor !== null) rule("cursor", crisp(x(cursor)), 0, crisp(x(cursor)), bottom);
  }

  clear(width) {
    const { canvas } = this, ratio = devicePixelRatio;
    const size = { width: Math.round(width * ratio), height: Math.round(this.height * ratio) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    const pen = canvas.getContext("2d");
    pen.setTransform(ratio, 0, 0, ratio, 0, 0);
    pen.clearRect(0, 0, width, this.height);
    return Object.assign(pen, { font: "11px system-ui, sans-serif", lineJoin: "bevel" });
  }

  /** The axis stays put until the data leave it or fill under half of it. */
  rescale(columns, first, last) {
    let low = Math.min(this.floor, ...this.limits), high = Math.max(...this.limits);
    for (const values of columns) {
      for (let at = first; at < last; at++) {
        if (values[at] === null) continue;
        if (values[at] < low) low = values[at];
        if (values[at] > high) high = values[at];
      }
    }
    if (low > high) [low, high] = [0, 1];
    const spread = Math.max(high - low, 1e-9 * Math.abs(high));
    const margin = high > low ? 0.08 * spread : 0.05 * Math.abs(high) || 1;
    const [from, to] = this.range;
    if (low < from || high > to || to - from > 2 * (spread + margin) || from === to) {
      this.range = [low === this.floor ? low : low - margin, high + margin];
    }
  }
}

const crisp = (position) => Math.round(position) + 0.5;

function stroke(pen, { colour, width, dash }, trace) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width });
  pen.setLineDash(dash);
  pen.beginPath();
  trace();
  pen.stroke();
}

/** Round values between `low` and `high` with their labels: at least two, and about `most`. */
export function ticks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const count = (step) => Math.floor(high / step) - Math.ceil(low / step) + 1;
  const steps = [0.5, 1, 2, 4, 5, 10].map((times) => times * power);
  const roomy = steps.find((step) => (high - low) / step <= most);
  const step = count(roomy) >= 2 ? roomy : steps.findLast((each) => count(each) >= 2) ?? roomy;
  return Array.from({ length: Math.min(count(step), 50) }, (_, at) => {
    const value = (Math.ceil(low / step) + at) * step;
    return [value, number(value, step, 1)];
  });
}
