// MapLibre, as it comes inside plotly's script.

import { loadPlotly } from "./plotly_loader.js";

export function hasWebGl() {
  const context = document.createElement("canvas").getContext("webgl2");
  context?.getExtension("WEBGL_lose_context")?.loseContext();
  return Boolean(context);
}

// Plotly does not export MapLibre, and its own traces cannot write a name along a road. So it draws an empty map, out
// of sight, from which we take the class.
export async function loadMapClass() {
  await loadPlotly();
  const plot = Object.assign(document.createElement("div"), { hidden: true });
  document.body.append(plot);
  try {
    const layout = { width: 10, height: 10, margin: { l: 0, r: 0, t: 0, b: 0 } };
    const map = { style: { version: 8, sources: {}, layers: [] } };
    await Plotly.newPlot(plot, [{ type: "scattermap" }], { ...layout, map }, { displayModeBar: false });
    return plot._fullLayout.map._subplot.map.constructor;
  } finally {
    Plotly.purge(plot);
    plot.remove();
  }
}
