// <line-chart data-figure>: a plotly figure in the page's colours.

import { loadPlotly } from "./plotly_loader.js";

class LineChart extends HTMLElement {
  static observedAttributes = ["data-figure"];
  #sizes = new ResizeObserver(() => this.#draw());

  connectedCallback() {
    this.#sizes.observe(this);
    this.closest("details")?.addEventListener("toggle", () => this.#draw());
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
    window.Plotly?.purge(this);
  }

  attributeChangedCallback(_, before) {
    if (before !== null) this.#draw();
  }

  async #draw() {
    if (!this.clientWidth || this.closest("details:not([open])")) return;
    await loadPlotly();
    const style = getComputedStyle(this);
    const colour = (name) => style.getPropertyValue(name).trim();
    const coloured = (_, value) => (typeof value === "string" && value.startsWith("--") ? colour(value) : value);
    const { data, layout } = JSON.parse(this.dataset.figure, coloured);
    for (const axis of ["xaxis", "yaxis", "yaxis2"].filter((name) => name in layout)) {
      const common = { gridcolor: colour("--line"), automargin: true, fixedrange: true, ticklabelstandoff: 6 };
      layout[axis] = { ...common, ...layout[axis] };
    }
    const columns = this.clientWidth < 600 ? { itemwidth: 30, font: { size: 10 } } : {};
    const look = {
      width: this.clientWidth,
      height: this.clientHeight,
      margin: { l: 8, r: 8, t: 8, b: 8 },
      font: { family: style.fontFamily, size: 0.82 * parseFloat(style.fontSize), color: colour("--muted") },
      paper_bgcolor: colour("--card"),
      plot_bgcolor: colour("--card"),
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal", ...columns },
      hovermode: "x unified",
      hoverlabel: { namelength: -1 },
      dragmode: false,
      uirevision: "kept",
    };
    Plotly.react(this, data, { ...look, ...layout }, { displayModeBar: false });
  }
}

customElements.define("line-chart", LineChart);
