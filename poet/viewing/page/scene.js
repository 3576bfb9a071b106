// Draws one film on a canvas: a scene of polygons with recorded poses, or frames that were rendered beforehand.
const DARK_PALETTE = { sky: "#1e2832", ground: "#4f7058", obstacle: "#a4b0bc", hull: "#7f9fe0", floor: "#1e2832", wall: "#66737f", trail: "#8fb0f0" };
const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");

async function createPainter(film) {
  if (film.scene) return new ScenePainter(film.scene, new Int32Array(await decompressBytes(film.scene.poseDeltas)));
  if (!film.frames) return null;
  const frames = film.frames.map((src) => Object.assign(new Image(), { src }));
  await Promise.all(frames.map((frame) => frame.decode()));
  return new FramePainter(frames);
}

function interpolateValues(values, fraction) {
  const index = clamp(fraction, 0, 1) * (values.length - 1);
  const [before, after] = [values[Math.floor(index)], values[Math.ceil(index)]];
  return before + (index % 1) * (after - before);
}

class FramePainter {
  constructor(frames) {
    this.frames = frames;
  }

  paint(canvas, position) {
    const frame = this.frames[Math.round(position * (this.frames.length - 1))];
    const scale = Math.min(canvas.width / frame.width, canvas.height / frame.height);
    const [width, height] = [scale * frame.width, scale * frame.height];
    const context = Object.assign(canvas.getContext("2d"), { imageSmoothingEnabled: scale < 4 });
    context.drawImage(frame, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
  }
}

class ScenePainter {
  constructor(scene, poseDeltas) {
    const { poseCount, poseScale } = scene;
    this.scene = scene;
    // One track for each body's x, y and angle.
    this.tracks = Array.from({ length: poseDeltas.length / poseCount }, (_, index) => {
      let total = 0;
      return Float32Array.from(poseDeltas.subarray(index * poseCount, (index + 1) * poseCount), (delta) => (total += delta) / poseScale);
    });
  }

  paint(canvas, position, showsRays) {
    const { scene } = this;
    const context = canvas.getContext("2d");
    const isDark = darkSchemeQuery.matches && scene.background in DARK_PALETTE;
    const palette = { lidar: "#d1495b", ...scene.palette, ...(isDark && DARK_PALETTE) };
    const poseIndex = Math.round(position * (scene.poseCount - 1));
    const pose = this.tracks.map((track) => (scene.isContinuous ? interpolateValues(track, position) : track[poseIndex]));
    const transformPoint = (body, [x, y]) => {
      const [cos, sin] = [Math.cos(pose[3 * body + 2]), Math.sin(pose[3 * body + 2])];
      return [pose[3 * body] + cos * x - sin * y, pose[3 * body + 1] + sin * x + cos * y];
    };
    const tracePath = (points) => {
      context.beginPath();
      for (const point of points) context.lineTo(...point);
    };
    const fillPolygon = (colour, points) => {
      context.fillStyle = palette[colour];
      tracePath(points);
      context.fill();
    };
    const strokePath = (colour, lineWidth, points) => {
      Object.assign(context, { strokeStyle: palette[colour], lineWidth, lineJoin: "round" });
      tracePath(points);
      context.stroke();
    };

    const [left, bottom, right, top] = this.applyCamera(context, canvas, pose[0]);
    fillPolygon(scene.background, [[left, bottom], [right, bottom], [right, top], [left, top]]);
    if (!scene.camera) context.clip();
    for (const [colour, points] of scene.shapes) fillPolygon(colour, points);
    if (scene.trail) strokePath(scene.trail, 0.1, Array.from({ length: poseIndex + 1 }, (_, index) => [this.tracks[0][index], this.tracks[1][index]]));
    if (scene.rays && showsRays) {
      const [x, y] = transformPoint(0, scene.rays.origin);
      for (const [dx, dy] of scene.rays.tips) {
        const hitFraction = this.castRay(x, y, dx, dy);
        strokePath("lidar", 0.025, [[x, y], [x + hitFraction * dx, y + hitFraction * dy]]);
      }
    }
    for (const [body, colour, outline] of scene.parts) fillPolygon(colour, outline.map((point) => transformPoint(body, point)));
  }

  // Sets the transform from scene coordinates to pixels, and returns the visible rectangle of the scene.
  applyCamera(context, { width, height }, x) {
    const { bounds, camera } = this.scene;
    let [left, bottom, right, top] = bounds;
    if (camera) {
      const viewWidth = (camera.height * width) / height;
      const centre = interpolateValues(camera.centres, (x - left) / (right - left));
      left = clamp(x - 0.35 * viewWidth, left, right - viewWidth);
      [bottom, right, top] = [centre - camera.height / 2, left + viewWidth, centre + camera.height / 2];
    }
    let scale = Math.min(width / (right - left), height / (top - bottom));
    if (!camera && scale > 4) scale = Math.floor(scale); // Whole pixels leave no seams between adjacent cells.
    const offsets = [(width - scale * (left + right)) / 2, (height + scale * (top + bottom)) / 2];
    context.setTransform(scale, 0, 0, -scale, ...(camera ? offsets : offsets.map(Math.round)));
    return [left, bottom, right, top];
  }

  castRay(x, y, dx, dy) {
    let hitFraction = 1;
    for (const [colour, points] of this.scene.shapes) {
      if (!this.scene.rays.obstacles.includes(colour)) continue;
      points.forEach(([ax, ay], index) => {
        const [bx, by] = points[(index + 1) % points.length];
        const determinant = dx * (by - ay) - dy * (bx - ax);
        const rayFraction = ((ax - x) * (by - ay) - (ay - y) * (bx - ax)) / determinant;
        const edgeFraction = ((ax - x) * dy - (ay - y) * dx) / determinant;
        if (rayFraction >= 0 && rayFraction < hitFraction && edgeFraction >= 0 && edgeFraction <= 1) hitFraction = rayFraction;
      });
    }
    return hitFraction;
  }
}
