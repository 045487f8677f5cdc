// Axes in human units. `unit` is the server's list of [size, suffix] steps, smallest first.

export function formatValue(value, unit, digits = 3) {
  if (value === 0) return "0";
  const [size, suffix] = unit.findLast(([step]) => Math.abs(value) / step > 0.999999) ?? unit[0];
  const number = Number((value / size).toPrecision(digits));
  const plain = Math.abs(number) < 1e9 && Math.abs(number) >= 1e-4;
  return (plain ? number.toLocaleString("en-US", { maximumFractionDigits: 9 }) : number.toExponential()) + suffix;
}

export function extent(values) {
  return values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);
}

export function spansDecades(values, factor) {
  const [low, high] = extent(values);
  return low > 0 && high / low > factor;
}

export function valueAxis(unit, logarithmic) {
  const ticks = { callback: (value) => formatValue(value, unit, 6), maxRotation: 0, padding: 6 };
  const common = { border: { display: false }, grid: { drawTicks: false } };
  if (!logarithmic) return { ...common, type: "linear", ticks: { ...ticks, maxTicksLimit: 7 } };
  return { ...common, type: "logarithmic", ticks: { ...ticks, autoSkipPadding: 14 }, afterBuildTicks: roundLogTicks };
}

// Chart.js would tick every digit of every decade.
function roundLogTicks(scale) {
  const [low, high] = [Math.log10(scale.min), Math.log10(scale.max)];
  if (!(high - low < 600)) return;
  if (high - low < 0.7) {
    const rough = (scale.max - scale.min) / 6;
    const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
    const first = Math.ceil(scale.min / step);
    scale.ticks = Array.from({ length: Math.floor(scale.max / step) - first + 1 }, (_, n) => ({ value: (first + n) * step }));
    return;
  }
  const digits = high - low > 2.5 ? [1] : [1, 2, 5];
  scale.ticks = [];
  for (let power = Math.floor(low); power <= Math.ceil(high); power++) {
    for (const value of digits.map((digit) => Number(`${digit}e${power}`))) {
      if (value >= scale.min && value <= scale.max) scale.ticks.push({ value });
    }
  }
}

export function nameAxis(theme) {
  return {
    grid: { display: false },
    ticks: {
      autoSkip: false,
      color: theme.text,
      callback(index) {
        const { ctx, width, data } = this.chart;
        ctx.font = `12px ${theme.font}`;
        const fits = (text) => ctx.measureText(text).width <= width / 3.4;
        let length = 40;
        while (length > 8 && !fits(shorten(data.labels[index], length))) length--;
        return shortenApart(data.labels[index], data.labels, length);
      },
    },
  };
}

// Names tend to differ at their ends, so the middle goes.
export function shorten(text, width) {
  const letters = [...text];
  if (letters.length <= width) return text;
  const half = Math.floor((width - 1) / 2);
  return `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
}

// A name that would look like another begins just before the place where they first differ.
function shortenApart(name, names, width) {
  const alike = names.filter((other) => other !== name && shorten(other, width) === shorten(name, width));
  if (!alike.length) return shorten(name, width);
  let shared = 0;
  while (alike.every((other) => other[shared] === name[shared])) shared++;
  const rest = (text) => `…${text.slice(Math.max(shared - Math.floor(width / 8), 2))}`;
  return shortenApart(rest(name), alike.map(rest), width);
}

export const isTouch = ({ native }) => native.pointerType === "touch";

// A click on a bar or point opens the page that `addressOf` names. A finger cannot hover, so its
// first tap only shows the tooltip.
export function followClicks(addressOf) {
  let tapped;
  return {
    onClick(event, [element]) {
      const address = element && addressOf(element);
      if (address && (!isTouch(event) || address === tapped)) location.assign(address);
      tapped = address;
    },
    onHover: (_, elements, chart) => (chart.canvas.style.cursor = elements.length ? "pointer" : ""),
  };
}

export function strokeLine(context, colour, [x1, y1], [x2, y2], dash = []) {
  context.save();
  context.strokeStyle = colour;
  context.setLineDash(dash);
  context.beginPath();
  context.moveTo(x1, y1);
  context.lineTo(x2, y2);
  context.stroke();
  context.restore();
}

// Through [x, y] values, and only inside the axes. Returns where the last lies.
export function strokePath({ ctx, scales, chartArea }, colour, corners, dash = []) {
  const pixels = corners.map(([x, y]) => [scales.x.getPixelForValue(x), scales.y.getPixelForValue(y)]);
  Chart.helpers.clipArea(ctx, chartArea);
  Object.assign(ctx, { strokeStyle: colour, lineWidth: 1.5 });
  ctx.setLineDash(dash);
  ctx.stroke(new Path2D(`M${pixels.join("L")}`));
  Chart.helpers.unclipArea(ctx);
  return pixels.at(-1);
}

export function drawText(context, theme, text, [x, y], align, colour = theme.text) {
  context.save();
  Object.assign(context, { font: `12px ${theme.font}`, textAlign: align, textBaseline: "middle" });
  // A patch of the background keeps lines from running through the text.
  const { width } = context.measureText(text);
  context.fillStyle = theme.surface;
  context.fillRect(x - width * { left: 0, center: 0.5, right: 1 }[align] - 3, y - 8, width + 6, 16);
  context.fillStyle = colour;
  context.fillText(text, x, y);
  context.restore();
}
