// One bar for each row, with its noise as a whisker and an optional limit as a dashed line.
import { drawText, extent, followClicks, nameAxis, spansDecades, strokeLine, valueAxis } from "./axes.js";

export function bars({ rows, unit, limit }, theme) {
  const values = rows.map((row) => row.value);
  const shown = limit ? [...values, limit.value] : values;
  const logarithmic = spansDecades(shown, 50);
  const x = { ...valueAxis(unit, logarithmic), suggestedMax: extent(rows.map(({ value, noise }) => value * (1 + Math.min(noise, 1))))[1] };
  if (limit && limit.value >= extent(values)[1]) x.max = limit.value;
  x.ticks.includeBounds = false;
  if (logarithmic) x.min = 10 ** Math.floor(Math.log10(extent(shown)[0] / 2));
  return {
    type: "bar",
    data: {
      labels: rows.map((row) => row.name),
      datasets: [
        {
          data: values,
          backgroundColor: rows.map((row) => theme.series[row.colour]),
          barThickness: 16,
          borderRadius: 3,
          minBarLength: 2,
        },
      ],
    },
    options: {
      indexAxis: "y",
      layout: { padding: { top: 16, right: 10 + 6.6 * extent(rows.map((row) => row.text.length))[1] } },
      scales: { x, y: nameAxis(theme) },
      plugins: { tooltip: { callbacks: { label: ({ dataIndex }) => rows[dataIndex].hint } } },
      ...followClicks(({ index }) => rows[index].href),
    },
    plugins: [{ id: "labels", afterDatasetsDraw: (chart) => annotate(chart, rows, limit, theme) }],
  };
}

function annotate({ ctx, scales, chartArea }, rows, limit, theme) {
  const place = (value) => {
    const x = scales.x.getPixelForValue(Math.max(value, scales.x.min));
    return Math.min(x, chartArea.right);
  };
  if (limit) {
    const x = place(limit.value);
    strokeLine(ctx, theme.muted, [x, chartArea.top], [x, chartArea.bottom], [4, 3]);
    drawText(ctx, theme, limit.text, [x, chartArea.top - 9], "center", theme.muted);
  }
  rows.forEach(({ value, noise, text }, index) => {
    const y = scales.y.getPixelForValue(index);
    const [low, high] = [place(value * (1 - noise)), place(value * (1 + noise))];
    if (noise) {
      strokeLine(ctx, theme.text, [low, y], [high, y]);
      for (const x of [low, high]) strokeLine(ctx, theme.text, [x, y - 4], [x, y + 4]);
    }
    drawText(ctx, theme, text, [high + 8, y], "left");
  });
}
