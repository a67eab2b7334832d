// <road-map data-drawing>: a MapLibre map of the drawing from map_layers.py. Without WebGL it lists the marks.

import { boxAround, gridFeatures, layTiles, lineFeature, roadFeatures, roundDown } from "./map_ground.js";
import { hasWebGl, loadMapClass } from "./map_library.js";
import { SOURCES, icon, layers, lookOf } from "./map_style.js";

const ASK_AGAIN_MS = 120_000; // for a replaced extract, an edited limit, or readings that came late
const REACH = 14; // pixels from the pointer to a mark
const MOST_LISTED = 200;
const SCALE_PIXELS = 90;
const COPYRIGHT = "https://www.openstreetmap.org/copyright";

const collection = (features) => ({ type: "FeatureCollection", features });

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

class RoadMap extends HTMLElement {
  static observedAttributes = ["data-drawing"];
  map; // MapLibre's, once it has loaded
  #tip = element("p", { className: "tip", hidden: true });
  #scale = element("span", { className: "scale" });
  #credit = element("a", { href: COPYRIGHT, rel: "noreferrer" });
  #drawing;
  #detail = {}; // the API's lines: routes along the roads, or a trip's stretches
  #asked = {}; // the latest request for each part
  #shown = {}; // what each part was last drawn from
  #isMoved = false; // by the user, whose view then stays
  #isListed = false;
  #timer;

  attributeChangedCallback() {
    const drawing = JSON.parse(this.dataset.drawing);
    const named = ([lat, lon, shape, label, note, link], rank) => ({ lat, lon, shape, label, note, link, rank });
    this.#drawing = { ...drawing, marks: drawing.marks.map(named) };
    if (!drawing.detail) this.#detail = {};
    if (this.map) this.#draw();
    else if (this.#isListed) this.#list();
  }

  async connectedCallback() {
    try {
      if (!hasWebGl()) throw new Error("This browser has no WebGL, which the map needs.");
      const MapClass = await loadMapClass().catch(() => Promise.reject(new Error("The map did not load. Reload the page to try again.")));
      if (this.isConnected) await this.#open(MapClass);
    } catch ({ message }) {
      this.replaceChildren(element("p", { className: "muted small" }, message), element("ul", { className: "small" }));
      this.#isListed = true;
      this.#list();
    }
  }

  disconnectedCallback() {
    clearInterval(this.#timer);
    this.map?.remove();
    [this.map, this.#asked, this.#shown] = [undefined, {}, {}];
  }

  #list() {
    const { marks } = this.#drawing;
    const row = ({ lat, lon, shape, label, note, link }) => [
      ...[element("i", { className: `sign ${shape}` }), link ? element("a", { href: link }, label) : label],
      ...[`: ${note} `, element("span", { className: "muted" }, `${lat.toFixed(4)}, ${lon.toFixed(4)}`)],
    ];
    const rows = marks.slice(0, MOST_LISTED).map((mark) => element("li", {}, ...row(mark)));
    if (marks.length > MOST_LISTED) rows.push(element("li", {}, `and ${marks.length - MOST_LISTED} more`));
    const [list, focused] = [this.lastChild, document.activeElement];
    const hadFocus = list.contains(focused);
    list.replaceChildren(...rows);
    if (hadFocus) [...list.querySelectorAll("a")].find((link) => link.isEqualNode(focused))?.focus({ preventScroll: true });
  }

  async #open(MapClass) {
    const { tiles, tilesCredit } = document.body.dataset;
    const [container, underlay] = [element("div", { className: "view" }), element("div", { className: "underlay" })];
    this.replaceChildren(underlay, container, this.#tip, this.#scale, element("span", { className: "credit" }, tilesCredit, " ", this.#credit));
    const sources = Object.fromEntries(SOURCES.map((name) => [name, { type: "geojson", data: collection([]) }]));
    const map = new MapClass({
      ...{ container, style: { version: 8, sources, layers: [] }, attributionControl: false, renderWorldCopies: false },
      ...{ maxZoom: 17, maxPitch: 0, dragRotate: false, touchPitch: false, fadeDuration: 0 },
      cooperativeGestures: true, // one finger and the plain wheel still scroll the page
    });
    map.touchZoomRotate.disableRotation();
    map.keyboard.disableRotation();
    await map.once("style.load");
    if (!this.isConnected) return map.remove();
    this.map = map;
    this.append(this.#buttons());
    map.on("movestart", ({ originalEvent }) => (this.#isMoved ||= Boolean(originalEvent)));
    map.on("boxzoomend", () => (this.#isMoved = true));
    map.on("move", () => this.#measure());
    if (tiles) map.on("move", () => layTiles(map, underlay, tiles));
    map.on("moveend", () => this.#askForRoads());
    map.on("resize", () => this.#fit());
    map.on("mousemove", ({ point }) => this.#point(point));
    map.on("mouseout", () => (this.#tip.hidden = true));
    map.on("click", ({ point }) => {
      const link = this.#point(point)?.link;
      if (link) location.assign(link);
    });
    this.#timer = setInterval(() => {
      this.#asked = {};
      if (!document.hidden) this.#draw();
    }, ASK_AGAIN_MS);
    this.#draw();
  }

  #buttons() {
    const button = (text, ariaLabel, isMoved, act) => {
      const onclick = () => {
        this.#isMoved = isMoved;
        act();
      };
      return element("button", { type: "button", ariaLabel, onclick }, text);
    };
    return element(
      ...["div", { className: "zoom" }],
      button("+", "Zoom in", true, () => this.map.zoomIn()),
      button("−", "Zoom out", true, () => this.map.zoomOut()),
      button("All", "Show everything", false, () => this.#fit()),
    );
  }

  // Pages update every few seconds, and mostly leave most of the map as it was.
  #hasChanged(part, value) {
    const before = this.#shown[part];
    return before !== (this.#shown[part] = JSON.stringify(value));
  }

  #fill(source, features) {
    if (this.#hasChanged(source, features)) this.map.getSource(source).setData(collection(features));
  }

  #draw() {
    const [{ map }, { marks, detail, version }, look] = [this, this.#drawing, lookOf(this)];
    const isRestyled = this.#hasChanged("look", look);
    if (isRestyled) for (const shape of map.listImages()) map.removeImage(shape);
    for (const { shape } of marks) if (!map.hasImage(shape)) map.addImage(shape, ...icon(shape, look));
    const styled = layers(look, marks.length);
    if (this.#hasChanged("layers", styled) || isRestyled) {
      for (const layer of styled) {
        if (map.getLayer(layer.id)) map.removeLayer(layer.id);
        map.addLayer(layer);
      }
    }
    const point = (mark) => ({ type: "Feature", properties: mark, geometry: { type: "Point", coordinates: [mark.lon, mark.lat] } });
    this.#fill("marks", marks.map(point));
    this.#fill("lines", this.#lines());
    this.#fit();
    this.#askForRoads();
    if (!detail) return;
    this.#ask("detail", detail, version, (answer) => {
      this.#detail = answer;
      this.#draw();
    });
  }

  #lines() {
    const [{ lines, routes, faint, miles }, { stretches = [], routes: alongRoads = [] }] = [this.#drawing, this.#detail];
    const speed = (kmh) => (miles ? `${Math.round(kmh / 1.609344)} mph` : `${Math.round(kmh)} km/h`);
    const stretch = ({ band, limit, top_speed: top, points }) =>
      lineFeature(points, {
        shape: band === "unknown" ? "unmeasured" : band,
        label: top === null ? "Speed unknown" : `Up to ${speed(top)}`,
        note: limit === null ? "no limit known" : `limit ${speed(limit)}`,
      });
    const route = ({ points, ...said }) => lineFeature(alongRoads.find(({ name }) => name === said.label)?.points ?? points, said);
    const plain = (points) => lineFeature(points, { shape: faint || stretches.length ? "faint" : "plain" });
    return [...lines.map(plain), ...routes.map(route), ...stretches.map(stretch)];
  }

  async #ask(part, url, version, use) {
    if (this.#asked[part]?.key === url + version) return;
    const request = (this.#asked[part] = { key: url + version });
    const answer = await fetch(url).then((response) => (response.ok ? response.json() : null)).catch(() => null);
    if (this.#asked[part] !== request) return;
    if (answer) use(answer);
    else delete this.#asked[part]; // what is drawn stays, and the next update or move tries again
  }

  #askForRoads() {
    const [box, { tiles }] = [boxAround(this.map), document.body.dataset];
    // Tiles show the roads already. Lines still follow the extract, so ask for a box with none, to learn its credit.
    const query = new URLSearchParams(tiles ? { south: 90 } : box);
    this.#ask("roads", `${this.#drawing.roads}?${query}`, "", ({ roads, credit }) => {
      this.#credit.textContent = credit;
      if (!tiles) this.#fill("ground", roads.length ? roadFeatures(roads) : gridFeatures(box));
    });
  }

  #fit() {
    if (this.#isMoved || !this.clientWidth) return;
    const { marks, lines, faint } = this.#drawing;
    const routes = (this.#detail.routes ?? []).map(({ points }) => points);
    const points = [...marks.map(({ lat, lon }) => [lat, lon]), ...routes.flat(), ...(faint && marks.length ? [] : lines.flat())];
    const corner = (pick) => {
      const [lat, lon] = points.reduce((a, b) => [pick(a[0], b[0]), pick(a[1], b[1])]);
      return [lon, Math.max(-85, Math.min(85, lat))];
    };
    const padding = { top: 30, bottom: 45, left: 40, right: 60 };
    this.map.fitBounds([corner(Math.min), corner(Math.max)], { padding, maxZoom: faint ? 12 : 15, animate: false });
  }

  // Tells of the nearest mark, or else of a line under the pointer.
  #point({ x, y }) {
    const within = (reach, ...layers) =>
      this.map.queryRenderedFeatures([[x - reach, y - reach], [x + reach, y + reach]], { layers }).map((found) => found.properties);
    const distance = ({ lat, lon }) => this.map.project([lon, lat]).dist({ x, y });
    const [mark] = within(REACH, "marks").sort((a, b) => distance(a) - distance(b) || a.rank - b.rank);
    const found = mark ?? within(REACH / 2, "solid", "dashed").find(({ label }) => label);
    this.#tip.hidden = !found;
    this.#tip.textContent = found ? `${found.label}: ${found.note}` : "";
    this.map.getCanvas().style.cursor = found?.link ? "pointer" : "";
    return found;
  }

  #measure() {
    const [unit, metres] = this.#drawing.miles ? ["mi", 1609.344] : ["km", 1000];
    const [left, right] = [0, 1].map((x) => this.map.unproject([x, this.clientHeight / 2]));
    const perPixel = left.distanceTo(right) / metres;
    if (!perPixel) return;
    const length = roundDown(SCALE_PIXELS * perPixel);
    this.#scale.style.width = `${length / perPixel}px`;
    this.#scale.textContent = `${Number(length.toPrecision(1))} ${unit}`;
  }
}

customElements.define("road-map", RoadMap);
