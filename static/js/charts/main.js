// Draws each [data-chart] from the JSON that the server put beside it (leaderboard/pages/common/charts.py).
import { updateLinks } from "./address.js";
import { bars } from "./bars.js";
import { history, wireHistory } from "./history.js";
import { wireLegend } from "./legend.js";
import { lines } from "./lines.js";
import { shares } from "./shares.js";
import { spread } from "./spread.js";
import { readTheme } from "./theme.js";

const KINDS = { bars, history, lines, shares, spread };

function setDefaults(theme) {
  const { defaults } = Chart;
  defaults.animation = false;
  defaults.maintainAspectRatio = false;
  defaults.color = theme.muted;
  defaults.borderColor = theme.line;
  defaults.font.family = theme.font;
  defaults.plugins.legend.display = false;
  Object.assign(defaults.plugins.tooltip, {
    backgroundColor: theme.text,
    titleColor: theme.surface,
    bodyColor: theme.surface,
    footerColor: theme.surface,
    footerFont: { weight: "normal" },
    displayColors: false,
    padding: 9,
  });
}

function drawAll() {
  const theme = readTheme();
  setDefaults(theme);
  for (const figure of document.querySelectorAll("[data-chart]")) {
    const spec = JSON.parse(figure.querySelector("script").textContent);
    const canvas = figure.querySelector("canvas");
    Chart.getChart(canvas)?.destroy();
    if (spec.rows) canvas.parentElement.style.height = `${spec.rows.length * 28 + 56}px`;
    const chart = new Chart(canvas, KINDS[spec.kind](spec, theme));
    if (spec.series) wireLegend(figure, chart);
    if (spec.kind === "history") wireHistory(figure, chart, spec);
  }
}

drawAll();
updateLinks();
document.addEventListener("themechange", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
