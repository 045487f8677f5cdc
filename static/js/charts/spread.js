// Each row's samples around their own median, so that fast and slow entries share one axis.
// The box holds the middle half; each dot is one quantile, so dots crowd where samples do.
import { extent, followClicks, nameAxis, strokeLine, valueAxis } from "./axes.js";
import { faded } from "./theme.js";

const PERCENT = [[0.01, "%"]];

export function spread({ rows }, theme) {
  const [low, high] = extent(rows.flatMap((row) => row.dots));
  const x = { ...valueAxis(PERCENT, false), suggestedMin: Math.min(low, -0.005), suggestedMax: Math.max(high, 0.005) };
  // No time is below zero, however long the other tail is, and so whatever step the ticks take.
  if (high > 1) Object.assign(x, { min: -1, ticks: { ...x.ticks, includeBounds: false } });
  const plain = x.ticks.callback;
  x.ticks.callback = (value) => (value === 0 ? "median" : `${value > 0 ? "+" : "−"}${plain(Math.abs(value))}`);
  return {
    type: "bar",
    data: {
      labels: rows.map((row) => row.name),
      datasets: [
        {
          data: rows.map((row) => row.box),
          backgroundColor: rows.map((row) => faded(theme.series[row.colour], 0.25)),
          borderColor: rows.map((row) => theme.series[row.colour]),
          borderWidth: 1,
          borderSkipped: false,
          borderRadius: 3,
          barThickness: 16,
        },
      ],
    },
    options: {
      indexAxis: "y",
      interaction: { mode: "nearest", axis: "y", intersect: false },
      layout: { padding: { top: 16, right: 6 } },
      scales: { x, y: nameAxis(theme) },
      plugins: { tooltip: { callbacks: { label: ({ dataIndex }) => rows[dataIndex].hint } } },
      ...followClicks(({ index }) => rows[index].href),
    },
    plugins: [{ id: "dots", afterDatasetsDraw: (chart) => drawDots(chart, rows, theme) }],
  };
}

function drawDots({ ctx, scales }, rows, theme) {
  rows.forEach((row, index) => {
    const y = scales.y.getPixelForValue(index);
    const places = row.dots.map((dot) => scales.x.getPixelForValue(dot));
    const colour = theme.series[row.colour];
    strokeLine(ctx, faded(colour, 0.5), [places[0], y], [places.at(-1), y]);
    ctx.save();
    ctx.fillStyle = colour;
    for (const x of places) {
      ctx.beginPath();
      ctx.arc(x, y, 2.2, 0, 2 * Math.PI);
      ctx.fill();
    }
    ctx.restore();
  });
}
