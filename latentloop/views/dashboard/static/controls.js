// The controls of a simulated unit. Each sends one `operate` message.

import { byId, el, fill, options } from "./dom.js";

const wide = matchMedia("(min-width: 701px)");
wide.onchange = () => (byId("controls").open = wide.matches);
wide.onchange();

export function offerControls(unit, send) {
  const operate = (action, more) => send({ unit: unit.unit, action, ...more });
  byId("controls").hidden = !unit.simulated;
  byId("pause").onclick = ({ target }) => operate("pause", { value: Number(target.value) });
  byId("speed").hidden = unit.clock === "lockstep";
  byId("speed").value = "";
  byId("speed").onchange = ({ target }) => operate("speed", { value: Number(target.value) });
  byId("correction").hidden = !unit.limits.length;
  for (const button of byId("correction").querySelectorAll("button")) {
    button.onclick = () => operate("correction", { value: Number(button.value) });
  }
  for (const action of ["upset", "fault", "recipe"]) {
    const form = byId(action), names = unit[`${action}s`], { name, tag, value } = form.elements;
    form.hidden = !names.length;
    name.replaceChildren(...options(names));
    form.onsubmit = (event) => {
      event.preventDefault();
      const size = event.submitter?.name === "clear" ? 0 : Number(value?.value ?? 1);
      operate(action, { name: name.value, tag: tag?.value ?? "", value: size });
    };
  }
  const fault = byId("fault").elements;
  fault.name.onchange = () => {
    const tags = fault.name.value === "stuck" ? unit.actuators : unit.measurements, was = fault.tag.value;
    fault.tag.replaceChildren(...options(tags.map((tag) => tag.name)));
    if (tags.some((tag) => tag.name === was)) fault.tag.value = was;
    fault.value.parentElement.hidden = ["stuck", "freeze", "dropout"].includes(fault.name.value);
  };
  fault.name.onchange();
}

/** The buttons show what came back over the broker, not what was clicked. */
export function showControls(now) {
  const running = now.freshness === "live";
  byId("controls").inert = ["stopped", "lost"].includes(now.freshness);
  byId("pause").value = Number(running);
  fill(byId("pause"), running ? "Pause" : "Resume");
  const injected = now.injected.map(([name, tag, size]) => (tag ? `${name} on ${tag}` : `${name} ${size}`));
  fill(byId("injected"), injected.length > 0 && el("span.flag", `Injected: ${injected.join(", ")}`));
  const correcting = now.correction ?? (now.phase === "correct" || null);
  for (const button of byId("correction").querySelectorAll("button")) {
    button.ariaPressed = correcting === Boolean(Number(button.value));
  }
}
