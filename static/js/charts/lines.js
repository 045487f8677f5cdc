// A quantity against size, on log axes. A point is {x, y, hint, href}.
import { drawText, extent, followClicks, formatValue, shorten, strokeLine, valueAxis } from "./axes.js";
import { shapeOf } from "./theme.js";

export function lines({ series, unit, axis, limit, joined }, theme) {
  const values = series.flatMap(({ points }) => points.map((point) => point.y));
  const [low, high] = extent(limit ? [...values, limit.value] : values);
  const margin = Math.max((high / low) ** 0.05, 1.05);
  const y = { ...valueAxis(unit, true), min: low / margin, max: high * margin };
  const sizes = [...new Set(series.flatMap(({ points }) => points.map((point) => point.x)))].sort((a, b) => a - b);
  const x = valueAxis([[1, ""]], sizes[0] > 0);
  x.title = { display: true, text: shorten(axis, 60) };
  if (joined) {
    // Ticks stand at the measured sizes, which are seldom powers of ten.
    x.afterBuildTicks = (scale) => (scale.ticks = readable(scale, sizes).map((value) => ({ value })));
    Object.assign(x, { min: sizes[0], max: sizes.at(-1), ticks: { ...x.ticks, autoSkip: false, callback: formatSize } });
  } else {
    Object.assign(x, { min: sizes[0] / 1.3, max: sizes.at(-1) * 1.3 });
  }
  return {
    type: "line",
    data: {
      datasets: series.map(({ name, colour, points }) => ({
        label: name,
        data: points,
        borderColor: theme.series[colour],
        backgroundColor: theme.series[colour],
        borderWidth: 1.75,
        showLine: joined,
        pointStyle: shapeOf(colour),
        pointRadius: 3.5,
        pointHitRadius: 8,
        clip: false,
      })),
    },
    options: {
      interaction: { mode: "nearest", intersect: true },
      layout: { padding: { top: 8 } },
      scales: { x, y },
      plugins: { tooltip: { callbacks: { title: ([item]) => item.dataset.label, label: ({ raw }) => raw.hint } } },
      ...followClicks(({ datasetIndex, index }) => series[datasetIndex].points[index].href),
    },
    plugins: limit ? [{ id: "limit", beforeDatasetsDraw: (chart) => drawLimit(chart, limit, theme) }] : [],
  };
}

function drawLimit({ ctx, scales, chartArea }, { value, text }, theme) {
  const y = scales.y.getPixelForValue(value);
  strokeLine(ctx, theme.muted, [chartArea.left, y], [chartArea.right, y], [4, 3]);
  drawText(ctx, theme, text, [chartArea.left + 8, y], "left", theme.muted);
}

function formatSize(size) {
  if (size >= 2 ** 20 && size % 2 ** 20 === 0) return `${size / 2 ** 20}Mi`;
  return formatValue(size, [[1, ""]], 9);
}

// The sizes whose labels have room.
function readable(scale, sizes) {
  const position = scale.type === "logarithmic" ? Math.log : Number;
  const gap = (position(sizes.at(-1)) - position(sizes[0])) * (64 / Math.max(scale.maxWidth - 80, 64));
  const kept = [];
  for (const size of sizes) {
    if (!kept.length || position(size) - position(kept.at(-1)) >= gap) kept.push(size);
  }
  return kept.length > 1 ? [...kept.slice(0, -1), sizes.at(-1)] : kept;
}
