// The legend is HTML above its chart: it covers no data, and the keyboard reaches it.
// Hidden lines are named in the address, and so are hidden in every chart of the page.
import { choose, chosen } from "./address.js";

export function wireLegend(figure, chart) {
  const names = chart.data.datasets.map((dataset) => dataset.label);
  figure.querySelectorAll("[data-series]").forEach((button, index) => {
    button.onclick = ({ shiftKey }) => toggle(names, names[index], shiftKey);
  });
  apply(figure);
}

const hiddenNames = () => new Set(chosen("hide"));

function toggle(names, name, alone) {
  const hidden = hiddenNames();
  if (alone) {
    const others = names.filter((other) => other !== name);
    const wasAlone = others.every((other) => hidden.has(other));
    for (const other of others) hidden[wasAlone ? "delete" : "add"](other);
    hidden.delete(name);
  } else if (!hidden.delete(name)) {
    hidden.add(name);
  }
  choose({ hide: [...hidden] });
  document.querySelectorAll("[data-chart]:has([data-series])").forEach(apply);
}

function apply(figure) {
  const [chart, hidden] = [Chart.getChart(figure.querySelector("canvas")), hiddenNames()];
  figure.querySelectorAll("[data-series]").forEach((button, index) => {
    const shown = !hidden.has(chart.data.datasets[index].label);
    button.setAttribute("aria-pressed", shown);
    chart.setDatasetVisibility(index, shown);
  });
  chart.update();
}
