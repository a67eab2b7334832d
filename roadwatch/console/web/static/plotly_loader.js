// Plotly draws the charts, and holds the map's library. It is large, so it loads once, and only where it is needed.

let loading;

function load() {
  for (const id of document.body.dataset.plotlyStyles.split(" ")) {
    document.head.append(Object.assign(document.createElement("meta"), { id }));
  }
  return new Promise((onload, reject) => {
    const onerror = () => {
      loading = undefined;
      reject(new Error("Plotly did not load"));
    };
    const source = { src: document.body.dataset.plotly, onload, onerror };
    document.head.append(Object.assign(document.createElement("script"), source));
  });
}

export const loadPlotly = () => (loading ??= load());
