// A quantity against size, on log axes. A point is {x, y, hint, href}.
import { followClicks, formatValue, shorten, valueAxis } from "./axes.js";
import { shapeOf } from "./theme.js";

export function lines({ series, unit, axis }, theme) {
  const sizes = [...new Set(series.flatMap(({ points }) => points.map((point) => point.x)))].sort((a, b) => a - b);
  const x = valueAxis([[1, ""]], sizes[0] > 0);
  Object.assign(x, { min: sizes[0], max: sizes.at(-1), title: { display: true, text: shorten(axis, 60) } });
  // Ticks stand at the measured sizes, which are seldom powers of ten.
  x.afterBuildTicks = (scale) => (scale.ticks = readable(scale, sizes).map((value) => ({ value })));
  x.ticks = { ...x.ticks, autoSkip: false, callback: formatSize };
  return {
    type: "line",
    data: {
      datasets: series.map(({ name, colour, points }) => ({
        label: name,
        data: points,
        borderColor: theme.series[colour],
        backgroundColor: theme.series[colour],
        borderWidth: 1.75,
        pointStyle: shapeOf(colour),
        pointRadius: 3.5,
        pointHitRadius: 8,
        clip: false,
      })),
    },
    options: {
      interaction: { mode: "nearest", intersect: true },
      scales: { x, y: valueAxis(unit, true) },
      plugins: { tooltip: { callbacks: { title: ([item]) => item.dataset.label, label: ({ raw }) => raw.hint } } },
      ...followClicks(({ datasetIndex, index }) => series[datasetIndex].points[index].href),
    },
  };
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
  return kept;
}
