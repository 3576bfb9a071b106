// Plays one film, or several on one clock. Each film stays on its last frame when it ends.
function describeFilm({ score, steps, ending, isSuccess, finalReward, seed, isSampled }) {
  const reward = ending === "terminated" ? ` with a final reward of ${formatNumber(finalReward)}` : "";
  const outcome = `${ending}${reward}; ${isSuccess ? "a success" : "not a success"}`;
  return `Return ${formatNumber(score)} in ${steps} steps (${outcome}), from seed ${seed}${isSampled ? " with sampled actions" : ""}`;
}

class Player {
  constructor(root) {
    const findElement = (name) => root.querySelector(`.${name}`);
    Object.assign(this, { screens: [], seconds: 0, duration: 0, isPlaying: false });
    this.elements = Object.fromEntries(["screens", "controls", "play", "scrub", "speed", "lidar"].map((name) => [name, findElement(name)]));
    this.elements.play.onclick = () => {
      if (this.seconds >= this.duration) this.seconds = 0;
      this.setPlaying(!this.isPlaying);
    };
    this.elements.scrub.oninput = (event) => {
      this.seconds = Number(event.target.value) * this.duration;
      this.setPlaying(false);
    };
    this.elements.lidar.oninput = () => this.paint();
    new ResizeObserver(() => this.paint()).observe(this.elements.screens);
    darkSchemeQuery.addEventListener("change", () => this.paint());
  }

  // `entries` is a promise of a list of {film, label, note}. Of overlapping calls, the latest wins.
  async showFilms(entries, { autoplays = true } = {}) {
    this.latestRequest = entries;
    const screens = await Promise.all((await entries).map(async (entry) => ({ ...entry, painter: await createPainter(entry.film) })));
    if (this.latestRequest !== entries) return;
    const figures = screens.map((screen) => {
      const caption = `${screen.label ? `${screen.label}. ` : ""}${describeFilm(screen.film)}${screen.note ?? ""}.`;
      screen.canvas = createHtml("canvas", { role: "img", "aria-label": `Film. ${caption}` });
      const placeholder = createHtml("p", { class: "placeholder" }, "This environment has no renderer, so there is no picture.");
      return createHtml("div", {}, screen.painter ? screen.canvas : placeholder, createHtml("p", { class: "episode muted" }, caption));
    });
    this.elements.screens.replaceChildren(...figures);
    this.screens = screens.filter(({ painter }) => painter);
    this.elements.controls.hidden = !this.screens.length;
    this.elements.lidar.parentElement.hidden = !screens.some(({ film }) => film.scene?.rays);
    Object.assign(this, { seconds: 0, duration: Math.max(...screens.map(({ film }) => film.seconds), 0.1) });
    this.setPlaying(autoplays && !matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  setPlaying(isPlaying) {
    cancelAnimationFrame(this.frameRequest);
    this.isPlaying = isPlaying;
    this.elements.play.textContent = isPlaying ? "Pause" : this.seconds && this.seconds >= this.duration ? "Replay" : "Play";
    this.paint();
    if (isPlaying) this.scheduleFrame(performance.now());
  }

  scheduleFrame(previousTime) {
    this.frameRequest = requestAnimationFrame((time) => {
      const elapsedSeconds = clamp((time - previousTime) / 1000, 0, 0.1);
      this.seconds = Math.min(this.seconds + elapsedSeconds * this.elements.speed.value, this.duration);
      if (this.seconds >= this.duration) return this.setPlaying(false);
      this.paint();
      this.scheduleFrame(time);
    });
  }

  paint() {
    this.elements.scrub.value = this.seconds / (this.duration || 1);
    for (const { canvas, film, painter } of this.screens) {
      const { top, bottom } = canvas.getBoundingClientRect();
      if (this.isPlaying && this.seconds && (bottom < 0 || top > innerHeight)) continue;
      const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((length) => Math.round(length * devicePixelRatio));
      if (canvas.width === width && canvas.height === height) canvas.getContext("2d").reset();
      else Object.assign(canvas, { width, height });
      if (canvas.height) painter.paint(canvas, Math.min(this.seconds / film.seconds || 0, 1), this.elements.lidar.checked);
    }
  }
}
