// <road-map data-drawing>: marks and lines in Web Mercator. Without tiles it has names, a grid and a scale.

const TILE = 256;
const EQUATOR_M = 40075017;
const TONES = {
  icing: "critical", critical: "critical", icing_expected: "warning", warning: "warning", unknown: "unknown",
  cold_dry: "accent", info: "accent", moving: "accent", clear: "clear", parked: "muted",
};
const OUTLINES = {
  critical: [[0, -1.3], [1.3, 0], [0, 1.3], [-1.3, 0]],
  warning: [[0, -1.2], [1.2, 0.95], [-1.2, 0.95]],
  unknown: [[-1, -1], [1, -1], [1, 1], [-1, 1]],
};
const RINGS = new Set(["cold_dry", "info", "parked"]);
const MOST_LABELS = 60;

// The world is a square of side 1.
function project([lat, lon]) {
  const radians = (Math.max(-85, Math.min(85, lat)) * Math.PI) / 180;
  return [lon / 360 + 0.5, 0.5 - Math.asinh(Math.tan(radians)) / (2 * Math.PI)];
}
const latitudeAt = (y) => (Math.atan(Math.sinh((0.5 - y) * 2 * Math.PI)) * 180) / Math.PI;

function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [5, 2, 1].find((step) => step * power <= value * 1.001) * power;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

class RoadMap extends HTMLElement {
  static observedAttributes = ["data-drawing"];
  #canvas = element("canvas");
  #pen = this.#canvas.getContext("2d");
  #tip = element("p", { className: "tip", hidden: true });
  #sizes = new ResizeObserver(() => this.#draw());
  #tiles = new Map();
  #pointers = new Map();
  #drawing;
  #view; // the point at the centre, and the world's side in pixels
  #dragged = 0;

  attributeChangedCallback() {
    const { marks, lines, faint, miles } = JSON.parse(this.dataset.drawing);
    const named = ([lat, lon, shape, label, note, link]) => ({ at: project([lat, lon]), shape, label, note, link });
    this.#drawing = { marks: marks.map(named), lines: lines.map((line) => line.map(project)), faint, miles };
    this.#draw();
  }

  connectedCallback() {
    const button = (text, ariaLabel, onclick) => element("button", { type: "button", ariaLabel, onclick }, text);
    const fit = () => {
      this.classList.remove("moved");
      this.#draw();
    };
    const zoom = [button("+", "Zoom in", () => this.#move(0, 0, 2)), button("−", "Zoom out", () => this.#move(0, 0, 0.5))];
    this.replaceChildren(
      this.#canvas,
      this.#tip,
      element("div", { className: "zoom" }, ...zoom, button("All", "Show everything", fit)),
      element("span", { className: "credit" }, document.body.dataset.tilesCredit),
    );
    Object.assign(this.#canvas, {
      onpointerdown: (event) => {
        this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
        this.#canvas.setPointerCapture(event.pointerId);
        this.#dragged = 0;
      },
      onpointermove: (event) => (this.#pointers.has(event.pointerId) ? this.#drag(event) : this.#point(event)),
      onpointerup: (event) => this.#pointers.delete(event.pointerId),
      onpointercancel: (event) => this.#pointers.delete(event.pointerId),
      onpointerleave: () => (this.#tip.hidden = true),
      onclick: (event) => {
        const link = this.#dragged < 5 && this.#point(event)?.link;
        if (link) location.assign(link);
      },
    });
    this.#sizes.observe(this);
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
  }

  #drag({ pointerId, offsetX, offsetY }) {
    const spread = ([a, b] = this.#pointers.values()) => (b ? Math.hypot(a[0] - b[0], a[1] - b[1]) || 1 : 1);
    const [[x, y], before, fingers] = [this.#pointers.get(pointerId), spread(), this.#pointers.size];
    this.#pointers.set(pointerId, [offsetX, offsetY]);
    this.#dragged += Math.hypot(offsetX - x, offsetY - y);
    if (this.#dragged >= 5) this.#move((x - offsetX) / fingers, (y - offsetY) / fingers, spread() / before);
  }

  #move(right, down, zoom) {
    const { x, y, side } = this.#view;
    this.#view = { x: x + right / side, y: y + down / side, side: Math.max(TILE, Math.min(TILE * 2 ** 18, side * zoom)) };
    this.classList.add("moved");
    this.#draw();
  }

  #point({ offsetX, offsetY }) {
    let [nearest, least] = [undefined, 18];
    for (const mark of this.#drawing.marks) {
      const [x, y] = this.#pixel(mark.at);
      const distance = Math.hypot(x - offsetX, y - offsetY);
      if (distance < least) [nearest, least] = [mark, distance];
    }
    this.#tip.hidden = !nearest;
    this.#tip.textContent = nearest ? `${nearest.label}: ${nearest.note}` : "";
    this.#canvas.style.cursor = nearest?.link ? "pointer" : "";
    return nearest;
  }

  #fitted() {
    const { marks, lines, faint } = this.#drawing;
    const points = [...marks.map((mark) => mark.at), ...(faint && marks.length ? [] : lines.flat())];
    const [[left, right], [top, bottom]] = [0, 1].map((axis) =>
      points.reduce(([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])], [1, 0]),
    );
    const side = Math.min((this.clientWidth - 120) / (right - left), (this.clientHeight - 80) / (bottom - top));
    return { x: (left + right) / 2, y: (top + bottom) / 2, side: Math.min(side, TILE * 2 ** (faint ? 13 : 15)) };
  }

  #pixel([x, y]) {
    const { side, ...centre } = this.#view;
    return [(x - centre.x) * side + centre.width / 2, (y - centre.y) * side + centre.height / 2];
  }

  #draw() {
    const [width, height, pen] = [this.clientWidth, this.clientHeight, this.#pen];
    if (!width || !this.#drawing) return;
    this.#view = { ...(this.classList.contains("moved") ? this.#view : this.#fitted()), width, height };
    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(this);
    const names = ["text", "line", "ground", ...Object.values(TONES)];
    const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
    const size = 0.78 * parseFloat(style.fontSize);
    Object.assign(pen, { font: `${size}px ${style.fontFamily}`, textBaseline: "middle", lineJoin: "round" });
    if (document.body.dataset.tiles) this.#drawTiles();
    else this.#drawGrid(colours);
    pen.globalAlpha = this.#drawing.faint ? 0.35 : 1;
    const [colour, weight] = this.#drawing.faint ? [colours.muted, 2] : [colours.accent, 3];
    this.#stroke(this.#drawing.lines.map((line) => line.map((at) => this.#pixel(at))), colour, weight);
    pen.globalAlpha = 1;
    this.#drawMarks(colours, size);
    this.#drawScale(colours);
  }

  #stroke(lines, strokeStyle, lineWidth) {
    const pen = Object.assign(this.#pen, { strokeStyle, lineWidth });
    pen.beginPath();
    for (const line of lines) line.forEach(([x, y], index) => (index ? pen.lineTo(x, y) : pen.moveTo(x, y)));
    pen.stroke();
  }

  #write(text, x, y, fillStyle, halo) {
    const pen = Object.assign(this.#pen, { fillStyle, strokeStyle: halo, lineWidth: 3 });
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }

  #drawTiles() {
    const { x, y, side, width, height } = this.#view;
    const z = Math.max(0, Math.round(Math.log2(side / TILE)));
    const count = 2 ** z;
    const range = (centre, length) => [-1, 1].map((way) => Math.floor((centre + (way * length) / 2 / side) * count));
    const [[left, right], [top, bottom]] = [range(x, width), range(y, height)];
    if (this.#tiles.size > 500) this.#tiles.clear();
    for (let column = Math.max(left, 0); column <= Math.min(right, count - 1); column++) {
      for (let row = Math.max(top, 0); row <= Math.min(bottom, count - 1); row++) {
        const src = document.body.dataset.tiles.replace("{z}", z).replace("{x}", column).replace("{y}", row);
        if (!this.#tiles.has(src)) this.#tiles.set(src, element("img", { src, onload: () => this.#draw() }));
        const [tile, length] = [this.#tiles.get(src), side / count + 0.5];
        if (tile.naturalWidth) this.#pen.drawImage(tile, ...this.#pixel([column / count, row / count]), length, length);
      }
    }
  }

  #drawGrid(colours) {
    const { x, y, side, width, height } = this.#view;
    const label = (degrees, signs) => `${Number(Math.abs(degrees).toFixed(4))}°${signs[degrees < 0 ? 1 : 0]}`;
    const steps = (low, high, parts) => {
      const step = roundDown((high - low) / parts);
      const first = Math.ceil(low / step);
      return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
    };
    const [west, east] = [-1, 1].map((way) => (x + (way * width) / 2 / side - 0.5) * 360);
    for (const lon of steps(west, east, 2.5)) {
      const [at] = this.#pixel(project([0, lon]));
      this.#stroke([[[at, 0], [at, height]]], colours.line, 1);
      if (at > 130 && at < width - 60) this.#write(label(lon, "EW"), at + 4, height - 10, colours.muted, colours.ground);
    }
    for (const lat of steps(latitudeAt(y + height / 2 / side), latitudeAt(y - height / 2 / side), 2)) {
      const [, at] = this.#pixel(project([lat, 0]));
      this.#stroke([[[0, at], [width, at]]], colours.line, 1);
      if (at > 20 && at < height - 40) this.#write(label(lat, "NS"), 5, at - 9, colours.muted, colours.ground);
    }
  }

  #drawMarks(colours, size) {
    const [pen, { width, height }] = [this.#pen, this.#view];
    const shown = this.#drawing.marks
      .map((mark) => ({ ...mark, at: this.#pixel(mark.at) }))
      .filter(({ at: [x, y] }) => x > -10 && x < width + 10 && y > -10 && y < height + 10);
    const radius = size * (shown.length > 400 ? 0.3 : shown.length > 80 ? 0.45 : 0.62);
    for (const { at: [x, y], shape } of shown.toReversed()) {
      const [tone, isRing] = [TONES[shape], RINGS.has(shape)];
      pen.beginPath();
      if (OUTLINES[tone]) for (const [dx, dy] of OUTLINES[tone]) pen.lineTo(x + dx * radius, y + dy * radius);
      else pen.arc(x, y, 0.8 * radius, 0, 2 * Math.PI);
      pen.closePath();
      [pen.fillStyle, pen.strokeStyle] = isRing ? [colours.ground, colours[tone]] : [colours[tone], colours.ground];
      pen.lineWidth = isRing ? radius / 3 : 1;
      pen.fill();
      pen.stroke();
      if (tone === "unknown" && radius > 5) this.#write("?", x - size / 4, y + 1, colours.ground, "transparent");
    }
    // A name goes to the right of its mark, else to the left, and nowhere if it would cover another mark or name.
    const taken = shown.map(({ at: [x, y] }) => [x - radius, y - radius, x + radius, y + radius]);
    taken.push([width - 50, 0, width, 130]);
    const isFree = (a) => a[0] > 0 && a[2] < width && !taken.some((b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3]);
    for (const { at: [x, y], label } of shown.slice(0, MOST_LABELS)) {
      const [length, gap] = [pen.measureText(label).width, 1.3 * radius + 3];
      const box = [x + gap, x - gap - length].map((left) => [left, y - size / 2, left + length, y + size / 2]).find(isFree);
      if (!box) continue;
      taken.push(box);
      this.#write(label, box[0], y, colours.text, colours.ground);
    }
  }

  #drawScale(colours) {
    const { y, side, height } = this.#view;
    const [unit, metres] = this.#drawing.miles ? ["mi", 1609.344] : ["km", 1000];
    const perPixel = (EQUATOR_M * Math.cos((latitudeAt(y) * Math.PI) / 180)) / side / metres;
    const length = roundDown(110 * perPixel);
    const [right, foot] = [10 + length / perPixel, height - 10];
    this.#stroke([[[10, foot - 5], [10, foot], [right, foot], [right, foot - 5]]], colours.text, 1.5);
    this.#write(`${Number(length.toPrecision(1))} ${unit}`, 14, foot - 11, colours.text, colours.ground);
  }
}

customElements.define("road-map", RoadMap);
