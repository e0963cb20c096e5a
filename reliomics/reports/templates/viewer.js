"use strict";
// The three-plane viewer of the case report. reports/case/viewer.py defines its data. Axes are (z, y, x), in LPS.

const PLANES = [
  { axis: 0, rowAxis: 1, columnAxis: 2, sides: "APRL" },
  { axis: 1, rowAxis: 0, columnAxis: 2, sides: "SIRL" },
  { axis: 2, rowAxis: 0, columnAxis: 1, sides: "SIAP" },
];
const CANVAS_PIXELS = 600;
const KEY_STEPS = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 5, PageDown: -5 };
// Marching squares: for each pattern of four corners, pairs of the edges (top, right, bottom, left) that lines join.
const EDGE_PAIRS = ["", "30", "01", "31", "12", "3012", "02", "32", "23", "02", "0123", "12", "13", "01", "30", ""];
const EDGE_MIDPOINTS = [[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]];

async function inflateBase64(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

class Viewer {
  constructor(element, bytes) {
    Object.assign(this, JSON.parse(element.dataset.metadata));
    const voxelCount = bytes.length / 5;
    const readWords = (plane) => Uint16Array.from({ length: voxelCount },
      (_, index) => bytes[plane * voxelCount + index] | bytes[(plane + 1) * voxelCount + index] << 8);
    this.element = element;
    this.levels = readWords(0);
    this.outlineBits = readWords(2);
    this.probabilities = bytes.subarray(4 * voxelCount);
    this.strides = [this.shape[1] * this.shape[2], this.shape[2], 1];
    this.position = [...this.start];
    const fieldOfView = Math.max(...this.shape.map((size, axis) => size * this.spacing[axis]));
    this.pixelsPerMm = CANVAS_PIXELS / fieldOfView;
    this.panels = [...element.querySelectorAll(".plane")].map((panel, index) => this.createPanel(panel, PLANES[index]));
    element.querySelector(".controls").addEventListener("input", () => this.draw());
    this.draw();
  }

  createPanel(element, plane) {
    const [canvas, slider] = [element.querySelector("canvas"), element.querySelector("input")];
    const [rows, columns] = [this.shape[plane.rowAxis], this.shape[plane.columnAxis]];
    // Maps (column, row) voxel indices to canvas pixels. Superior is up.
    const transform = new DOMMatrix().translate(CANVAS_PIXELS / 2, CANVAS_PIXELS / 2)
      .scale(this.spacing[plane.columnAxis] * this.pixelsPerMm,
        this.spacing[plane.rowAxis] * this.pixelsPerMm * (plane.rowAxis === 0 ? -1 : 1))
      .translate(0.5 - columns / 2, 0.5 - rows / 2);
    canvas.width = canvas.height = CANVAS_PIXELS;
    slider.max = this.shape[plane.axis] - 1;
    const scroll = (event, step) => {
      event.preventDefault();
      this.moveTo({ [plane.axis]: this.position[plane.axis] + step });
    };
    const point = (event) => {
      if (event.buttons !== 1) return;
      const ratio = CANVAS_PIXELS / canvas.clientWidth;
      const { x, y } = transform.inverse().transformPoint({ x: event.offsetX * ratio, y: event.offsetY * ratio });
      this.moveTo({ [plane.columnAxis]: Math.round(x), [plane.rowAxis]: Math.round(y) });
    };
    slider.addEventListener("input", () => this.moveTo({ [plane.axis]: Number(slider.value) }));
    canvas.addEventListener("wheel", (event) => scroll(event, -Math.sign(event.deltaY)), { passive: false });
    canvas.addEventListener("pointerdown", point);
    canvas.addEventListener("pointermove", point);
    canvas.addEventListener("keydown", (event) => {
      if (event.key in KEY_STEPS) scroll(event, KEY_STEPS[event.key]);
      else if (event.key === "Home") { event.preventDefault(); this.moveTo(this.start); }
    });
    return { ...plane, rows, columns, transform, slider, canvas, label: element.querySelector("output") };
  }

  moveTo(indexByAxis) {
    this.position = this.position.map((index, axis) => clamp(indexByAxis[axis] ?? index, 0, this.shape[axis] - 1));
    this.draw();
  }

  getControl(name) {
    return this.element.querySelector(`[name=${name}]`);
  }

  draw() {
    this.panels.forEach((panel) => this.drawPanel(panel));
    const index = this.position.reduce((sum, position, axis) => sum + position * this.strides[axis], 0);
    const intensity = Number((this.offset + this.scale * this.levels[index]).toPrecision(5));
    const percent = Math.round(this.probabilities[index] / 2.55);
    this.getControl("readout").value = `At the cursor: ${`${intensity} ${this.unit}`.trim()}, in ${percent}% of outlines`;
  }

  drawPanel(panel) {
    const { axis, rowAxis, columnAxis, rows, columns, transform } = panel;
    const getIndex = (row, column) =>
      this.position[axis] * this.strides[axis] + row * this.strides[rowAxis] + column * this.strides[columnAxis];
    const context = panel.canvas.getContext("2d");
    context.reset();
    context.fillRect(0, 0, CANVAS_PIXELS, CANVAS_PIXELS);
    context.setTransform(transform);
    context.drawImage(this.renderSlice(rows, columns, getIndex), -0.5, -0.5);
    context.resetTransform();

    const stroke = (path, colour, width) => {
      const scaledPath = new Path2D();
      scaledPath.addPath(path, transform);
      Object.assign(context, { strokeStyle: colour, lineWidth: width });
      context.stroke(scaledPath);
    };
    const [givenPath, ...sampledPaths] = this.traceOutlines(rows, columns, getIndex);
    if (this.getControl("sampled").checked) sampledPaths.forEach((path) => stroke(path, "#38c6f480", 1.2));
    if (this.getControl("given").checked) {
      stroke(givenPath, "#00000080", 5.5); // keeps the line visible on a bright lesion
      stroke(givenPath, "#ffd23f", 3);
    }

    const cursor = transform.transformPoint({ x: this.position[columnAxis], y: this.position[rowAxis] });
    Object.assign(context, { strokeStyle: "#ff5470", lineWidth: 2 });
    context.stroke(new Path2D(`M${cursor.x - 12} ${cursor.y}h8m8 0h8M${cursor.x} ${cursor.y - 12}v8m0 8v8`));
    this.drawAnnotations(context, panel.sides);
    panel.slider.value = this.position[axis];
    panel.label.value = this.labels[axis][this.position[axis]];
    panel.slider.setAttribute("aria-valuetext", panel.label.value);
  }

  renderSlice(rows, columns, getIndex) {
    const [, low, high] = this.windows[this.getControl("window").selectedIndex];
    const showProbability = this.getControl("probability").checked;
    const pixels = new ImageData(columns, rows);
    for (let row = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++) {
        const index = getIndex(row, column);
        const gray = clamp(255 * (this.offset + this.scale * this.levels[index] - low) / (high - low), 0, 255);
        const opacity = showProbability ? 0.6 * this.probabilities[index] / 255 : 0;
        const blend = (overlay) => gray + opacity * (overlay - gray);
        pixels.data.set([blend(255), blend(60), blend(0), 255], 4 * (row * columns + column));
      }
    }
    const canvas = new OffscreenCanvas(columns, rows);
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    return canvas;
  }

  traceOutlines(rows, columns, getIndex) {
    const paths = Array.from({ length: 1 + this.sampledCount }, () => new Path2D());
    const getBits = (row, column) =>
      row >= 0 && row < rows && column >= 0 && column < columns ? this.outlineBits[getIndex(row, column)] : 0;
    for (let row = -1; row < rows; row++) {
      for (let column = -1; column < columns; column++) {
        const corners = [[0, 0], [0, 1], [1, 1], [1, 0]].map(([down, right]) => getBits(row + down, column + right));
        if (corners.every((bits) => bits === corners[0])) continue;
        paths.forEach((path, bit) => {
          const pattern = corners.reduce((sum, bits, corner) => sum | (bits >> bit & 1) << corner, 0);
          [...EDGE_PAIRS[pattern]].forEach((edge, end) => {
            const [x, y] = EDGE_MIDPOINTS[edge];
            path[end % 2 ? "lineTo" : "moveTo"](column + x, row + y);
          });
        });
      }
    }
    return paths;
  }

  drawAnnotations(context, sides) {
    const [near, middle, far] = [20, CANVAS_PIXELS / 2, CANVAS_PIXELS - 20];
    Object.assign(context, { fillStyle: "white", font: "22px sans-serif", textAlign: "center", textBaseline: "middle",
      strokeStyle: "black", lineWidth: 4, lineJoin: "round" });
    const drawText = (...textAndPosition) => {
      context.strokeText(...textAndPosition);
      context.fillText(...textAndPosition);
    };
    [[middle, near], [middle, far], [near, middle], [far, middle]].forEach(([x, y], index) => drawText(sides[index], x, y));
    context.strokeRect(near, far, 10 * this.pixelsPerMm, 4);
    context.fillRect(near, far, 10 * this.pixelsPerMm, 4);
    context.textAlign = "left";
    drawText("10 mm", near, far - 16);
  }
}

for (const element of document.querySelectorAll(".viewer")) {
  inflateBase64(element.dataset.voxels).then((bytes) => {
    new Viewer(element, bytes);
    element.hidden = false;
  });
}
