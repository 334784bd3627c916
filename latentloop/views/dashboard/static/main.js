// Asks the server for a frame, shows it, and asks again once it has been painted.

import { byId, fill } from "./dom.js";
import { showCards, showTabs } from "./overview.js";
import { UnitPage } from "./unit.js";

const RETRY_MS = 1000, SILENCE_MS = 3000, NOTICE_MS = 5000;
let socket, page = null, units = [], watchdog, notice = { text: "", until: 0 };
let hasChosen = location.href.includes("#");

const chosenUnit = () => new URLSearchParams(location.hash.slice(1)).get("unit");
const send = (request) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(request));
const operate = (order) => send({ type: "order", operate: order });

function connect() {
  const address = new URL("frames", location.href);
  address.protocol = address.protocol.replace("http", "ws");
  socket = new WebSocket(address);
  socket.onopen = ask;
  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    // A hidden tab is never painted, but its title should still tell of an alarm.
    if (document.hidden) setTimeout(ask, RETRY_MS);
    else requestAnimationFrame(ask);
    show(JSON.parse(data));
  };
  socket.onclose = () => {
    clearTimeout(watchdog);
    showLost("The dashboard has stopped or cannot be reached.");
    setTimeout(connect, RETRY_MS);
  };
}

function ask() {
  const unit = chosenUnit();
  clearTimeout(watchdog);
  watchdog = setTimeout(() => showLost("The dashboard does not answer."), SILENCE_MS);
  send({ type: "ask", unit, ...(page?.unit.unit === unit && page.wanted) });
}

function show(frame) {
  const { broker } = frame;
  units = frame.units ?? units;
  // A first visit goes straight to the only unit.
  if (!hasChosen && units.length) {
    hasChosen = true;
    if (units.length === 1) location.replace(`#unit=${encodeURIComponent(units[0].name)}`);
  }
  if (frame.notice) notice = { text: frame.notice, until: Date.now() + NOTICE_MS };
  showBanner([
    !broker.connected && `The broker at ${broker.address} is away; reconnecting. ${broker.refusal}`,
    broker.full && "There are more units than the dashboard can keep, so some are left out.",
    Date.now() < notice.until && notice.text,
  ]);
  fill(byId("broker"), broker.address, broker.malformed > 0 && ` · ${broker.malformed} malformed messages`);
  const alarms = units.reduce((count, unit) => count + unit.alarms.length, 0);
  const title = `${alarms ? `▲ ${alarms} · ` : ""}${frame.asked === null ? "" : `${frame.asked} · `}latentloop`;
  if (document.title !== title) document.title = title;
  showTabs(units, frame.asked);
  byId("unit").hidden = !frame.now;
  byId("overview").hidden = Boolean(frame.now);
  if (frame.unit) {
    page?.trends.remove();
    page = new UnitPage(frame.unit, operate);
    byId("tabs").querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }
  if (frame.now) return page.show(frame);
  byId("empty").hidden = units.length > 0 && frame.asked === null;
  fill(byId("empty"), frame.asked === null
    ? `Waiting for a unit to publish under ${broker.prefix}/ on ${broker.address}.`
    : `No unit called ${frame.asked} has been heard.`);
  if (frame.units) showCards(units);
}

function showBanner(lines) {
  const text = lines.filter(Boolean).join(" ");
  byId("banner").hidden = !text;
  fill(byId("banner"), text && `▲ ${text}`);
}

function showLost(cause) {
  const frozen = (now) => ({ ...now, freshness: "lost" });
  showBanner([cause, "These are the last values that it sent."]);
  units = units.map(frozen);
  showTabs(units, chosenUnit());
  showCards(units);
  page?.showPresent(frozen(page.now));
}

connect();
