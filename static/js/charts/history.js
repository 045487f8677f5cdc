// A case over time. A point is [milliseconds, value, submission id, commit, remark]; a run with
// a remark does not count, and is drawn hollow. The zoomed range is kept in the address.
import { extent, followClicks, formatValue, spansDecades, strokeLine, valueAxis } from "./axes.js";
import { faded, shapeOf } from "./theme.js";

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const STEPS = [
  ...[1 / 60, 1 / 12, 1 / 4, 1, 5, 15, 60, 180, 360].map((minutes) => minutes * MINUTE),
  ...[1, 2, 7, 14, 28, 91, 182, 365, 3650, 365_000].map((days) => days * DAY),
];
const iso = (time) => new Date(time).toISOString();

export function history({ series, unit, marks, submissions }, theme) {
  const points = series.flatMap((line) => line.points);
  const [first, last] = extent([...points.map(([time]) => time), ...marks.map((mark) => mark.time)]);
  const margin = Math.max((last - first) / 40, last === first ? 30 * MINUTE : 1000);
  const [min, max] = [first - margin, last + margin];
  const y = valueAxis(unit, spansDecades(points.map(([, value]) => value), 8));
  const pointAt = ({ datasetIndex, index }) => series[datasetIndex].points[index];
  return {
    type: "line",
    data: { datasets: series.map((line) => dataset(line, theme)) },
    options: {
      parsing: false,
      interaction: { mode: "nearest", intersect: true },
      layout: { padding: { top: 14 } },
      scales: { x: timeAxis(min, max), y: y.type === "linear" ? { ...y, grace: "8%" } : y },
      plugins: {
        tooltip: { callbacks: tooltip(series, unit, marks) },
        zoom: {
          limits: { x: { min, max, minRange: 1000 } },
          zoom: {
            mode: "x",
            drag: { enabled: true, threshold: 6, backgroundColor: faded(theme.accent, 0.15) },
            wheel: { enabled: true, modifierKey: "ctrl" },
            onZoomComplete: ({ chart }) => rememberRange(chart),
          },
        },
      },
      ...followClicks((element) => `${submissions}${pointAt(element)[2]}/`),
    },
    plugins: [{ id: "marks", beforeDatasetsDraw: (chart) => drawMarks(chart, marks, theme) }],
  };
}

export function wireHistory(figure, chart) {
  const query = new URLSearchParams(location.search);
  const [min, max] = ["from", "to"].map((name) => Date.parse(query.get(name)));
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
      rememberRange(chart);
    };
  }
}

function rememberRange(chart) {
  const address = new URL(location.href);
  const { min, max } = chart.scales.x;
  for (const [name, time] of [["from", min], ["to", max]]) {
    if (chart.isZoomedOrPanned()) address.searchParams.set(name, iso(time));
    else address.searchParams.delete(name);
  }
  window.history.replaceState(null, "", address);
}

function dataset({ name, colour, points }, theme) {
  const paint = theme.series[colour];
  const radius = points.length > 400 ? 1 : points.length > 60 ? 2 : 3.5;
  return {
    label: name,
    data: points.map(([x, y]) => ({ x, y })),
    borderColor: paint,
    borderWidth: points.length > 400 ? 1 : 1.5,
    pointBackgroundColor: points.map((point) => (point[4] ? theme.surface : paint)),
    pointRadius: points.map((point) => (point[4] ? 4 : radius)),
    pointStyle: shapeOf(colour),
    pointHoverRadius: 5,
    pointHitRadius: 8,
  };
}

function tooltip(series, unit, marks) {
  const pointOf = ({ datasetIndex, dataIndex }) => series[datasetIndex].points[dataIndex];
  return {
    title: ([item]) => item.dataset.label,
    label: (item) => {
      const [time, value, id, commit, remark] = pointOf(item);
      const alerts = marks.filter((mark) => mark.submission === id).map((mark) => `Alert: ${mark.text}`);
      const when = `${iso(time).slice(0, 16).replace("T", " ")} UTC`;
      return [formatValue(value, unit, 6), when, commit && `commit ${commit}`, remark, ...alerts].filter(Boolean);
    },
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
