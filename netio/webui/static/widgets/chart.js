// Line charts of the broker's samples, which follow the pointer or the arrow keys.

import { withQuery } from "../core/api.js";
import { fill, h, patch, svg } from "../core/dom.js";
import { clock, compact, count, rate } from "../core/format.js";
import { refresh } from "../core/live.js";
import { options } from "./fields.js";

/** @type {Record<string, { ageS: number, stepS: number }>} */
const ranges = {
  "Last minute": { ageS: 60, stepS: 5 },
  "Last 10 minutes": { ageS: 600, stepS: 5 },
  "Last hour": { ageS: 3600, stepS: 60 },
};
let range = "Last minute";

export function rangePicker() {
  const picker = h("select", { ariaLabel: "Period of the charts" }, options(Object.keys(ranges), range));
  picker.onchange = () => {
    range = picker.value;
    refresh();
  };
  return picker;
}

/** Asks for an object with its samples. @param {string} target @param {string[]} kinds */
export function sampled(target, ...kinds) {
  const { ageS, stepS } = ranges[range];
  return withQuery(target, Object.fromEntries(kinds.flatMap((kind) => [[`${kind}_age`, ageS], [`${kind}_incr`, stepS]])));
}

/** @typedef {{ label: string, now?: number, points: Sample[] }} Series oldest point first */

/** @param {Details} [details] */
const inOrder = (details) => (details?.samples ?? []).toSorted((a, b) => a.timestamp - b.timestamp);

/** The growth of a counter each second. @param {string} label @param {Details} [details] @returns {Series} */
export function growth(label, details) {
  const samples = inOrder(details);
  const points = samples.slice(1).map(({ sample, timestamp }, i) => ({
    timestamp,
    sample: (Math.max(0, sample - samples[i].sample) * 1000) / (timestamp - samples[i].timestamp),
  }));
  return { label, now: details?.rate, points };
}

/** @param {Record<string, string>} counters the label of each counter */
export function rateChart(counters) {
  const { node, show } = chart(rate);
  return {
    node,
    /** @param {MessageStats} [stats] */
    show: (stats) => show(Object.entries(counters).map(([name, label]) => growth(label, stats?.[`${name}_details`]))),
  };
}

export const messageRateChart = () =>
  rateChart({ publish: "Published", deliver_get: "Delivered", ack: "Acknowledged", redeliver: "Redelivered" });

export function depthChart() {
  const { node, show } = chart(count);
  return {
    node,
    /** @param {Depth} [depth] */
    show: (depth = {}) => show([
      { label: "Ready", now: depth.messages_ready, points: inOrder(depth.messages_ready_details) },
      { label: "Unacknowledged", now: depth.messages_unacknowledged, points: inOrder(depth.messages_unacknowledged_details) },
    ]),
  };
}

/** The top of an axis that holds a value and has four round steps. @param {number} highest */
function axisTop(highest) {
  const step = Math.max(highest / 4, 1);
  const magnitude = 10 ** Math.floor(Math.log10(step));
  const steps = [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].map((n) => n * magnitude).filter(Number.isInteger);
  return 4 * (steps.find((n) => n >= step) ?? 10 * magnitude);
}

/** @param {(value?: number) => string} format */
export function chart(format) {
  /** @type {Series[]} */
  let series = [];
  /** @type {number[]} */
  let times = [];
  /** @type {number | undefined} The index in times that the legend shows, if not the present. */
  let cursor;

  const legend = h("div", "legend");
  const [yAxis, xAxis] = [h("div", "y-axis"), h("div", "x-axis")];
  const plot = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", tabindex: 0, role: "img" });

  function draw() {
    const top = axisTop(Math.max(0, ...series.flatMap(({ points }) => points.map(({ sample }) => sample))));
    const [start, end] = [times[0], times[times.length - 1]];
    /** @param {number} time */
    const x = (time) => (100 * (time - start)) / (end - start || 1);
    const at = cursor === undefined ? undefined : times[cursor];

    fill(plot,
      svg("path", { class: "grid", d: [0, 25, 50, 75, 100].map((y) => `M0 ${y}H100`).join("") }),
      series.map(({ points }, i) => {
        if (points.length < 2) return null;
        const d = `M${points.map((p) => `${x(p.timestamp)} ${100 - (100 * p.sample) / top}`).join("L")}`;
        return svg("g", { class: `series-${i}` },
          svg("path", { class: "area", d: `${d}V100H${x(points[0].timestamp)}Z` }),
          svg("path", { class: "line", d }));
      }).reverse(),
      at !== undefined && svg("path", { class: "cursor", d: `M${x(at)} 0V100` }));
    plot.ariaLabel = `Chart of ${series.map(({ label }) => label).join(", ")}`;
    patch(yAxis, [4, 3, 2, 1, 0].map((step) => h("span", "", compact((top * step) / 4))));
    patch(xAxis, times.length < 2
      ? h("span", "", "No samples yet")
      : [h("span", "", clock(start)), at !== undefined && h("strong", "", clock(at)), h("span", "", clock(end))]);
    patch(legend, series.map(({ label, now, points }, i) =>
      h("div", `series-${i}`,
        h("span", "", label),
        h("strong", "", format(at === undefined ? now : points.find((p) => p.timestamp === at)?.sample)))));
  }

  /** @param {number} [index] */
  function point(index) {
    cursor = index === undefined ? undefined : Math.max(0, Math.min(index, times.length - 1));
    draw();
  }

  plot.onpointermove = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    point(Math.round(((clientX - left) / width) * (times.length - 1)));
  };
  plot.onpointerleave = plot.onblur = () => point();
  plot.onkeydown = ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) point((cursor ?? times.length) + step);
  };

  return {
    node: h("div", "chart", legend, yAxis, plot, xAxis),
    /** @param {Series[]} latest */
    show(latest) {
      series = latest;
      times = [...new Set(series.flatMap(({ points }) => points.map((p) => p.timestamp)))].sort((a, b) => a - b);
      draw();
    },
  };
}
