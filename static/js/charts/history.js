// Runs over time, or commit by commit. A point is [place, value, submission id, commit, remark]. Its
// place is in milliseconds or, where there are `labels`, the number of its commit. A run with a
// remark is drawn hollow. `record` holds [place, value] for each run that beat all before it.
import { choose, chosen } from "./address.js";
import { extent, formatValue, isTouch, spansDecades, strokeLine, strokePath, valueAxis } from "./axes.js";
import { faded, shapeOf } from "./theme.js";

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const STEPS = [
  ...[1 / 60, 1 / 12, 1 / 4, 1, 5, 15, 60, 180, 360].map((minutes) => minutes * MINUTE),
  ...[1, 2, 7, 14, 28, 91, 182, 365, 3650, 365_000].map((days) => days * DAY),
];
const iso = (time) => new Date(time).toISOString();

export function history(spec, theme) {
  const { series, unit, marks, labels, record = [] } = spec;
  const points = series.flatMap((line) => line.points);
  const [first, last] = extent([...points.map(([place]) => place), ...marks.map((mark) => mark.time)]);
  const margin = Math.max((last - first) / 40, labels ? 0.25 : last === first ? 30 * MINUTE : 1000);
  const [min, max] = [first - margin, last + margin];
  const values = [...points, ...record].map(([, value]) => value);
  const steps = record.flatMap(([place, value], n) => [[place, value], [record[n + 1]?.[0] ?? max, value]]);
  // The value axis fits the points in view, and the record that stood then.
  function inView({ chart }) {
    const { min: from, max: to } = chart.options.scales.x;
    const stood = record.filter(([place], n) => place <= to && (record[n + 1]?.[0] ?? to) >= from);
    const drawn = series.flatMap((line, n) => (chart.isDatasetVisible(n) ? line.points : []));
    const shown = [...drawn.filter(([place]) => from <= place && place <= to), ...stood];
    return extent(shown.length ? shown.map(([, value]) => value) : values);
  }
  const y = { ...valueAxis(unit, spansDecades(values, 8)), suggestedMin: (axis) => inView(axis)[0], suggestedMax: (axis) => inView(axis)[1] };
  return {
    type: "line",
    data: { datasets: series.map((line) => dataset(line, theme)) },
    options: {
      parsing: false,
      interaction: { mode: "nearest", intersect: true },
      layout: { padding: { top: 14 } },
      scales: { x: labels ? commitAxis(min, max, labels) : timeAxis(min, max), y: y.type === "linear" ? { ...y, grace: "8%" } : y },
      plugins: {
        tooltip: { callbacks: { title: ([item]) => item.dataset.label, label: (item) => facts(spec, item.datasetIndex, item.dataIndex) } },
        zoom: {
          limits: { x: { min, max, minRange: labels ? 0.5 : 1000 } },
          zoom: {
            mode: "x",
            drag: { enabled: true, threshold: 6, backgroundColor: faded(theme.accent, 0.15) },
            wheel: { enabled: true, modifierKey: "ctrl" },
            onZoomComplete: ({ chart }) => rememberRange(chart, labels),
          },
        },
      },
      onClick(event, [element], chart) {
        if (isTouch(event)) pick(chart, spec, event);
        else if (element) location.assign(`${spec.submissions}${series[element.datasetIndex].points[element.index][2]}/`);
      },
      onHover: (_, elements, chart) => (chart.canvas.style.cursor = elements.length ? "pointer" : ""),
    },
    plugins: [
      { id: "marks", beforeDatasetsDraw: (chart) => drawMarks(chart, marks, theme) },
      { id: "record", beforeDatasetsDraw: (chart) => void (steps.length && strokePath(chart, theme.text, steps, [5, 4])) },
    ],
  };
}

export function wireHistory(figure, chart, { labels }) {
  const [min, max] = ["from", "to"].map((name) => (labels ? parseFloat : Date.parse)(chosen(name)[0]));
  if (min < max) chart.zoomScale("x", { min, max });
  const actions = {
    in: () => chart.zoom({ x: 1.5 }),
    out: () => chart.zoom({ x: 0.01 }),
    earlier: () => chart.pan({ x: chart.width / 3 }),
    later: () => chart.pan({ x: -chart.width / 3 }),
    reset: () => chart.resetZoom(),
  };
  for (const button of figure.querySelectorAll("[data-zoom]")) {
    button.onclick = () => {
      actions[button.dataset.zoom]();
      rememberRange(chart, labels);
    };
  }
  zoomByFinger(chart, () => rememberRange(chart, labels));
}

// The plugin drags with a mouse alone. The browser keeps a finger that moves up or down.
function zoomByFinger(chart, done) {
  const { canvas } = chart;
  const band = canvas.nextElementSibling ?? canvas.parentElement.appendChild(document.createElement("div"));
  Object.assign(band, { className: "band", hidden: true });
  let start;
  const ends = ({ offsetX }) => extent([start, offsetX]);
  canvas.onpointerdown = ({ pointerType, offsetX }) => (start = pointerType === "touch" ? offsetX : undefined);
  canvas.onpointermove = (event) => {
    if (start === undefined) return;
    const [left, right] = ends(event);
    Object.assign(band.style, { left: `${left}px`, width: `${right - left}px` });
    band.hidden = false;
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    const [left, right] = ends(event);
    if (start !== undefined && event.type === "pointerup" && right - left > 16) {
      chart.zoomScale("x", { min: chart.scales.x.getValueForPixel(left), max: chart.scales.x.getValueForPixel(right) });
      done();
    }
    [start, band.hidden] = [undefined, true];
  };
}

// A finger covers several points, so a tap opens none. It names the nearest, with links.
function pick(chart, spec, event) {
  const [element] = chart.getElementsAtEventForMode(event, "nearest", { intersect: false }, false);
  if (!element) return;
  const { datasetIndex, index } = element;
  const [, , id, commit] = spec.series[datasetIndex].points[index];
  const link = (textContent, href) => Object.assign(document.createElement("a"), { textContent, href, className: "button" });
  const links = [link(`Run #${id}`, `${spec.submissions}${id}/`)];
  if (commit) links.push(link("Commit", `${spec.commit_page}?id=${encodeURIComponent(commit)}`));
  const line = chart.canvas.closest("figure").querySelector(".picked");
  line.replaceChildren([spec.series[datasetIndex].name, ...facts(spec, datasetIndex, index)].join(" · "), " ", ...links);
  line.hidden = false;
  chart.setActiveElements([{ datasetIndex, index }]);
  chart.update();
}

function rememberRange(chart, labels) {
  const { min, max } = chart.scales.x;
  const written = (place) => (chart.isZoomedOrPanned() ? [labels ? place.toFixed(2) : iso(place)] : []);
  choose({ from: written(min), to: written(max) });
}

function dataset({ name, colour, points }, theme) {
  const paint = theme.series[colour];
  const radius = points.length > 400 ? 1 : points.length > 60 ? 2 : 3.5;
  return {
    label: name,
    data: points.map(([x, y]) => ({ x, y })),
    borderColor: paint,
    showLine: colour !== "other",
    borderWidth: points.length > 400 ? 1 : 1.5,
    pointBackgroundColor: points.map((point) => (point[4] ? theme.surface : paint)),
    pointRadius: points.map((point) => (point[4] && colour !== "other" ? 4 : radius)),
    pointStyle: shapeOf(colour),
    pointHoverRadius: 5,
    pointHitRadius: 8,
  };
}

function facts({ series, unit, marks, labels, subjects }, line, index) {
  const [place, value, id, commit, remark] = series[line].points[index];
  const alerts = marks.filter((mark) => mark.submission === id).map((mark) => `Alert: ${mark.text}`);
  const when = !labels && `${iso(place).slice(0, 16).replace("T", " ")} UTC`;
  const subject = Object.hasOwn(subjects, commit) && subjects[commit];
  return [formatValue(value, unit), when, commit && `commit ${commit}`, subject, remark, ...alerts].filter(Boolean);
}

function commitAxis(min, max, labels) {
  return {
    type: "linear",
    min,
    max,
    grid: { drawTicks: false },
    afterBuildTicks(scale) {
      const step = Math.ceil((scale.max - scale.min) / Math.max(scale.chart.width / 90, 2));
      scale.ticks = [];
      for (let value = Math.ceil(scale.min / step) * step; value <= scale.max; value += step) scale.ticks.push({ value });
    },
    ticks: { maxRotation: 0, padding: 6, callback: (place) => labels[place] },
  };
}

function timeAxis(min, max) {
  const stepOf = (scale) => STEPS.find((step) => (scale.max - scale.min) / step < scale.chart.width / 110) ?? STEPS.at(-1);
  return {
    type: "linear",
    min,
    max,
    grid: { drawTicks: false },
    afterBuildTicks(scale) {
      const step = stepOf(scale);
      scale.ticks = [];
      for (let value = Math.ceil(scale.min / step) * step; value <= scale.max; value += step) scale.ticks.push({ value });
    },
    ticks: {
      maxRotation: 0,
      padding: 6,
      callback(time, index) {
        const [step, text] = [stepOf(this), iso(time)];
        if (step >= DAY) return text.slice(0, 10);
        const clock = text.slice(11, step < MINUTE ? 19 : 16);
        return index === 0 || time % DAY === 0 ? [clock, text.slice(0, 10)] : clock;
      },
    },
  };
}

function drawMarks({ ctx, scales, chartArea }, marks, theme) {
  for (const mark of marks) {
    const x = scales.x.getPixelForValue(mark.time);
    if (x < chartArea.left || x > chartArea.right) continue;
    const colour = mark.open ? theme.bad : theme.muted;
    strokeLine(ctx, colour, [x, chartArea.top], [x, chartArea.bottom], [3, 3]);
    ctx.save();
    ctx.fillStyle = colour;
    ctx.fill(new Path2D(`M${x - 6} ${chartArea.top - 10}h12l-6 9z`));
    ctx.restore();
  }
}
