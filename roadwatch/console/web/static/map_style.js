// How the map looks: MapLibre's layers and the marks' icons, in the page's colours.

export const SOURCES = ["ground", "lines", "marks"];
const TONES = {
  icing: "critical", critical: "critical", icing_expected: "warning", warning: "warning", unknown: "unknown",
  cold_dry: "accent", info: "accent", moving: "accent", clear: "clear", parked: "muted",
  over: "critical", slightly_over: "warning", within: "clear", unmeasured: "muted",
};
const GRAVITY = ["muted", "clear", "accent", "unknown", "warning", "critical"]; // a graver line covers a lesser one
const OUTLINES = {
  critical: [[0, -1.3], [1.3, 0], [0, 1.3], [-1.3, 0]],
  warning: [[0, -1.2], [1.2, 0.95], [-1.2, 0.95]],
  unknown: [[-1, -1], [1, -1], [1, 1], [-1, 1]],
};
const RINGS = new Set(["cold_dry", "info", "parked"]);
const ICON_RATIO = 3; // pixels of an icon to one of the page

export function lookOf(element) {
  const style = getComputedStyle(element);
  const names = ["text", "line", "card", "ground", "road", "main-road", ...GRAVITY];
  const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  return { colours, size: 0.78 * parseFloat(style.fontSize) };
}

export function icon(shape, { colours, size }) {
  const [radius, tone, isRing] = [0.62 * size * ICON_RATIO, TONES[shape] ?? "muted", RINGS.has(shape)];
  const side = 2 * Math.ceil(1.45 * radius);
  const pen = new OffscreenCanvas(side, side).getContext("2d", { willReadFrequently: true });
  pen.translate(side / 2, side / 2);
  if (OUTLINES[tone]) for (const [x, y] of OUTLINES[tone]) pen.lineTo(x * radius, y * radius);
  else pen.arc(0, 0, 0.8 * radius, 0, 2 * Math.PI);
  pen.closePath();
  [pen.fillStyle, pen.strokeStyle] = isRing ? [colours.card, colours[tone]] : [colours[tone], colours.card];
  pen.lineWidth = radius / (isRing ? 3 : 5);
  pen.fill();
  pen.stroke();
  Object.assign(pen, { fillStyle: colours.card, font: `bold ${1.7 * radius}px sans-serif`, textAlign: "center" });
  if (tone === "unknown") pen.fillText("?", 0, 0.6 * radius);
  return [pen.getImageData(0, 0, side, side), { pixelRatio: ICON_RATIO }];
}

// The style names no `glyphs`, so MapLibre writes with the device's own fonts and fetches none.
export function layers({ colours, size }, markCount) {
  const [kind, shape] = [["get", "kind"], ["get", "shape"]];
  const byKind = (main, middle, street, rest) => [
    ...["match", kind, ["motorway", "trunk", "primary"], main, ["secondary", "tertiary"], middle],
    ...[["service", "track", "ferry"], rest, street],
  ];
  const byTone = (value) => ["match", shape, ...Object.entries(TONES).flatMap(([name, tone]) => [name, value(tone)]), value("accent")];
  const isOneOf = (field, ...values) => ["in", field, ["literal", values]];
  const line = (id, source, filter, paint, layout) => ({
    ...{ id, source, filter, paint, type: "line" },
    layout: { "line-join": "round", "line-cap": paint["line-dasharray"] ? "butt" : "round", ...layout },
  });
  const text = (field, scale) => ({ "text-field": ["get", field], "text-font": ["sans-serif"], "text-size": scale * size });
  const ink = (colour) => ({ "text-color": colour, "text-halo-color": colours.ground, "text-halo-width": 1.5 });
  const roadWidth = ["interpolate", ["exponential", 1.6], ["zoom"], 9, byKind(1.2, 0.7, 0.4, 0.3), 13, byKind(3, 2, 1, 0.6), 18, byKind(22, 18, 13, 6)];
  const isDashed = isOneOf(shape, "unknown", "unmeasured");
  const width = byTone((tone) => ({ critical: 7, warning: 5 })[tone] ?? 3.5); // so that colour is not the only sign
  const coloured = { "line-color": byTone((tone) => colours[tone]), "line-width": width };
  return [
    line("grid", "ground", isOneOf(kind, "grid"), { "line-color": colours.line }),
    line("ferries", "ground", isOneOf(kind, "ferry"), { "line-color": colours["main-road"], "line-dasharray": [4, 4] }),
    line("roads", "ground", ["!", isOneOf(kind, "grid", "ferry")], {
      "line-color": byKind(colours["main-road"], colours["main-road"], colours.road, colours.road),
      "line-width": roadWidth,
    }, { "line-sort-key": byKind(3, 2, 1, 0) }),
    line("trails", "lines", isOneOf(shape, "faint"), { "line-color": colours.accent, "line-width": 1.5, "line-opacity": 0.45 }),
    line("dashed", "lines", isDashed, { ...coloured, "line-dasharray": [2, 1] }),
    line("solid", "lines", ["!", ["any", isDashed, isOneOf(shape, "faint")]], coloured, {
      "line-sort-key": byTone((tone) => GRAVITY.indexOf(tone)),
    }),
    {
      ...{ id: "names", source: "ground", type: "symbol", paint: ink(colours.muted) },
      layout: { ...text("name", 0.92), "symbol-placement": "line", "symbol-sort-key": byKind(0, 1, 2, 3) },
    },
    // The marks' names have a layer of their own, since the gravest mark is drawn last but its name is placed first.
    {
      ...{ id: "labels", source: "marks", type: "symbol", paint: ink(colours.text) },
      layout: {
        ...{ ...text("label", 1.05), "symbol-sort-key": ["get", "rank"] },
        ...{ "text-variable-anchor": ["left", "right", "bottom", "top"], "text-radial-offset": 1.1 },
      },
    },
    {
      ...{ id: "marks", source: "marks", type: "symbol" },
      layout: {
        ...{ "icon-image": shape, "icon-size": markCount > 400 ? 0.5 : markCount > 80 ? 0.72 : 1, "icon-padding": 0 },
        ...{ "icon-allow-overlap": true, "symbol-sort-key": ["-", ["get", "rank"]] },
      },
    },
  ];
}
