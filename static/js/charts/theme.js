// A canvas knows no CSS variables, so the colours are read from the style sheet.
const PALETTE_SIZE = 10;

export function readTheme() {
  const probe = document.body.appendChild(document.createElement("i"));
  const resolve = (variable, className = "") => {
    probe.className = className;
    probe.style.color = `var(--${variable})`;
    return getComputedStyle(probe).color;
  };
  const names = ["text", "muted", "line", "surface", "bad", "accent"];
  const theme = Object.fromEntries(names.map((name) => [name, resolve(name)]));
  theme.series = Array.from({ length: PALETTE_SIZE }, (_, index) => resolve("series", `c${index}`));
  theme.series.other = theme.muted;
  theme.font = getComputedStyle(document.body).fontFamily;
  probe.remove();
  return theme;
}

export const faded = (colour, alpha) => Chart.helpers.color(colour).alpha(alpha).rgbString();

// Lines differ in their points too, for those who cannot tell the colours apart.
const SHAPES = ["circle", "rect", "triangle", "rectRot"];
export const shapeOf = (colour) => SHAPES[colour % SHAPES.length] ?? "circle";
