// What lies under the marks: the extract's roads, outside tiles, or else a grid of latitude and longitude.

const TILE = 256;

export const lineFeature = (points, properties) => ({
  ...{ type: "Feature", properties },
  geometry: { type: "LineString", coordinates: points.map(([lat, lon]) => [lon, lat]) },
});

export function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [5, 2, 1].find((step) => step * power <= value * 1.001) * power;
}

// Rounded outwards, so that a short drag, or a view that follows moving vehicles, mostly needs no new roads.
export function boxAround(map) {
  const [[west, south], [east, north]] = map.getBounds().toArray();
  const widened = (low, high, most) => {
    const step = 2 ** Math.floor(Math.log2((high - low || 1) / 3));
    return [Math.max(-most, Math.floor(low / step) * step), Math.min(most, Math.ceil(high / step) * step)];
  };
  const [lats, lons] = [widened(south, north, 85), widened(west, east, 180)];
  return { south: lats[0], west: lons[0], north: lats[1], east: lons[1] };
}

export const roadFeatures = (roads) => roads.map(({ points, name, kind }) => lineFeature(points, { name: name ?? "", kind }));

export function gridFeatures({ south, west, north, east }) {
  const lines = (low, high, signs, ends) => {
    const step = roundDown((high - low) / 3);
    const first = Math.ceil(low / step);
    return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => {
      const degrees = (first + index) * step;
      const name = `${Number(Math.abs(degrees).toFixed(4))}°${signs[degrees < 0 ? 1 : 0]}`;
      return lineFeature(ends(degrees), { name, kind: "grid" });
    });
  };
  return [
    ...lines(south, north, "NS", (lat) => [[lat, west], [lat, east]]),
    ...lines(west, east, "EW", (lon) => [[south, lon], [north, lon]]),
  ];
}

// Tiles are plain images under the map's clear canvas. As a layer of MapLibre's they would load only from servers that
// send CORS headers, and the page would have to let its scripts reach that host.
export function layTiles(map, holder, template) {
  const [{ lng, lat }, { clientWidth, clientHeight }] = [map.getCenter(), holder];
  const world = 2 * TILE * 2 ** map.getZoom(); // its side in pixels
  const z = Math.max(0, Math.round(Math.log2(world / TILE)));
  const side = world / 2 ** z;
  const left = (lng / 360 + 0.5) * world - clientWidth / 2;
  const top = (0.5 - Math.asinh(Math.tan((lat * Math.PI) / 180)) / (2 * Math.PI)) * world - clientHeight / 2;
  const [laid, tiles] = [new Map([...holder.children].map((tile) => [tile.getAttribute("src"), tile])), []];
  for (let x = Math.max(0, Math.floor(left / side)); x < 2 ** z && x * side < left + clientWidth; x++) {
    for (let y = Math.max(0, Math.floor(top / side)); y < 2 ** z && y * side < top + clientHeight; y++) {
      const src = template.replace("{z}", z).replace("{x}", x).replace("{y}", y);
      const tile = laid.get(src) ?? Object.assign(new Image(), { src, alt: "" });
      Object.assign(tile.style, { left: `${x * side - left}px`, top: `${y * side - top}px`, width: `${side + 0.5}px` });
      tiles.push(tile);
    }
  }
  holder.replaceChildren(...tiles);
}
