// KernelBench's fast_p: a share that falls in steps as the speed-up p rises. A point is {x, y}.
import { shorten, valueAxis } from "./axes.js";
import { shapeOf } from "./theme.js";

const MARKED = [1, 2];
const percent = (share) => `${Number((share * 100).toFixed(1))}%`;
const factor = (p) => `${Number(p.toPrecision(3))}×`;

export function shares({ series, total }, theme) {
  const [min, max] = [series[0].points[0].x, series[0].points.at(-1).x];
  const powers = Array.from({ length: Math.log2(max / min) + 1 }, (_, n) => ({ value: min * 2 ** n }));
  const x = { ...valueAxis([], true), min, max, title: { display: true, text: "p, times the baseline" } };
  x.afterBuildTicks = (scale) => (scale.ticks = powers);
  x.ticks.callback = factor;
  x.grid.color = ({ tick }) => (tick?.value === 1 ? theme.muted : theme.line);
  const y = { ...valueAxis([], false), min: 0 };
  y.ticks.callback = percent;
  const label = ({ raw }) => `${percent(raw.y)} over ${factor(raw.x)}: ${Math.round(raw.y * total)} of ${total} kernels`;
  return {
    type: "line",
    data: {
      datasets: series.map(({ name, colour, dashed, points }) => ({
        label: name,
        data: points,
        stepped: "before",
        borderColor: theme.series[colour],
        backgroundColor: theme.series[colour],
        borderWidth: 1.75,
        borderDash: dashed ? [5, 3] : [],
        pointStyle: shapeOf(colour),
        pointRadius: points.map((point) => (MARKED.includes(point.x) ? 3.5 : 0)),
        clip: false,
      })),
    },
    options: {
      interaction: { mode: "nearest", intersect: false },
      layout: { padding: { top: 8 } },
      scales: { x, y },
      plugins: { tooltip: { callbacks: { title: ([item]) => shorten(item.dataset.label, 60), label }, filter: (_, index) => !index } },
    },
  };
}
