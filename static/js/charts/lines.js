// A quantity against size, on log axes. A point is {x, y, hint, href}. A roof is a named line of
// [x, y] corners.
import { drawText, extent, followClicks, formatValue, shorten, strokeLine, strokePath, valueAxis } from "./axes.js";
import { shapeOf } from "./theme.js";

export function lines({ series, unit, axis, limit, joined, roofs = [], x_unit = [[1, ""]] }, theme) {
  const values = series.flatMap(({ points }) => points.map((point) => point.y));
  values.push(...roofs.map(({ points }) => points.at(-1)[1] * 1.5));
  const [low, high] = extent(limit ? [...values, limit.value] : values);
  const margin = Math.max((high / low) ** 0.05, 1.05);
  const y = { ...valueAxis(unit, true), min: low / margin, max: high * margin };
  const sizes = [...new Set(series.flatMap(({ points }) => points.map((point) => point.x)))].sort((a, b) => a - b);
  const x = valueAxis(x_unit, sizes[0] > 0);
  x.title = { display: true, text: shorten(axis, 60) };
  if (joined) {
    // Ticks stand at the measured sizes, which are seldom powers of ten.
    x.afterBuildTicks = (scale) => (scale.ticks = readable(scale, sizes).map((value) => ({ value })));
    Object.assign(x, { min: sizes[0], max: sizes.at(-1), ticks: { ...x.ticks, autoSkip: false, callback: formatSize } });
  } else {
    const [min, max] = extent([sizes[0] / 1.3, sizes.at(-1) * 1.3, ...roofs.flatMap(({ points }) => points.map(([at]) => at))]);
    Object.assign(x, { min, max });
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
    plugins: [
      ...(limit ? [{ id: "limit", beforeDatasetsDraw: (chart) => drawLimit(chart, limit, theme) }] : []),
      { id: "roofs", beforeDatasetsDraw: (chart) => drawRoofs(chart, roofs, theme) },
    ],
  };
}

function drawRoofs(chart, roofs, theme) {
  let above = -Infinity;
  for (const { text, points } of roofs.toSorted((a, b) => b.points.at(-1)[1] - a.points.at(-1)[1])) {
    const [, y] = strokePath(chart, theme.muted, points);
    // The names of roofs of like height stand one below the other.
    above = Math.max(y - 10, above + 16);
    drawText(chart.ctx, theme, text, [chart.chartArea.right - 4, above], "right", theme.muted);
  }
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
