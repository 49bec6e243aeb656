// Two small plots with a place for each turn, in order. A click or an arrow key goes to one.

import { actions, byId, fill, h } from "viewer/dom.js";
import { amount, duration, moment, plural } from "viewer/format.js";

const WIDTH = 1000;
const HEIGHT = 100;
const MAX_DOTS = 150;
/** @type {["ttft_ms" | "tokens_per_s", string, (value: number) => string][]} */
const SERIES = [
  ["ttft_ms", "Time to first token", duration],
  ["tokens_per_s", "Tokens/s", amount],
];

const NOTHING = { points: /** @type {Point[]} */ ([]), plotted: 0 };

export class Plots {
  #data = NOTHING;
  #pane = byId("plots");
  #selected = "";
  #hovered = -1;
  /** @type {unknown[]} */
  #drawn = [];

  constructor() {
    /** @param {MouseEvent} event */
    const hover = (event) => {
      const area = /** @type {Element} */ (event.target).closest("svg");
      const { left = 0, width = 1 } = area?.getBoundingClientRect() ?? {};
      const count = this.#data.points.length;
      const index = Math.min(Math.floor(((event.clientX - left) / width) * count), count - 1);
      this.#hovered = area ? Math.max(index, 0) : -1;
      this.draw(this.#data, this.#selected);
    };
    this.#pane.addEventListener("mousemove", hover);
    this.#pane.addEventListener("mouseleave", hover);
    this.#pane.addEventListener("click", (event) => {
      hover(event);
      this.#go(this.#hovered);
    });
    this.#pane.addEventListener("keydown", ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      const index = this.#indexOf(this.#selected);
      if (step) this.#go(index < 0 ? this.#data.points.length - 1 : index + step);
    });
  }

  /** @param {typeof NOTHING | undefined} survey @param {string} selected */
  draw(survey, selected) {
    this.#data = survey ?? NOTHING;
    this.#selected = selected;
    const scene = [this.#data, selected, this.#hovered];
    if (scene.every((part, index) => part === this.#drawn[index])) return;
    this.#drawn = scene;
    const { points, plotted: turns } = this.#data;
    const sampled = `The slowest ${amount(points.length)} of ${plural(turns, "turn")}, stretch by stretch`;
    this.#pane.hidden = !points.length;
    this.#pane.title = points.length < turns ? sampled : "";
    fill(this.#pane, points.length > 0 && SERIES.map((series) => this.#figure(...series)));
  }

  /** @param {"ttft_ms" | "tokens_per_s"} key @param {string} title @param {(value: number) => string} spell */
  #figure(key, title, spell) {
    const { points } = this.#data;
    const top = points.reduce((most, point) => Math.max(most, point[key] ?? 0), 0);
    const x = (/** @type {number} */ index) => (((index + 0.5) / points.length) * WIDTH).toFixed(1);
    const spots = points.map(({ [key]: value }, index) =>
      value === null ? "" : `${x(index)} ${(HEIGHT * (1 - value / (top || 1))).toFixed(1)}`,
    );
    const known = spots.filter(Boolean);
    const index = this.#hovered < 0 ? this.#indexOf(this.#selected) : this.#hovered;
    const point = points[index];
    const value = point?.[key] ?? null;
    const about = this.#hovered >= 0 && point ? `${point.id} at ${moment(point.at)}` : title;
    return h(
      "figure",
      { "data-series": key },
      h(
        "figcaption",
        {},
        h("span", {}, about),
        h("b", {}, value === null ? "" : spell(value)),
        h("small", {}, top ? `max ${spell(top)}` : "none recorded"),
      ),
      h(
        "svg",
        {
          viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
          preserveAspectRatio: "none",
          role: "img",
          "aria-label": title,
        },
        h("path.cursor", { d: point ? `M${x(index)} -10V${HEIGHT}` : "" }),
        h("path.trace", { d: known.length ? `M${known.join("L")}` : "" }),
        h("path.dots", {
          d: known.length > MAX_DOTS ? "" : known.map((spot) => `M${spot}h0`).join(""),
        }),
        h("path.spot", { d: spots[index] ? `M${spots[index]}h0` : "" }),
      ),
    );
  }

  /** @param {string} turn */
  #indexOf(turn) {
    return this.#data.points.findIndex(({ id }) => id === turn);
  }

  /** @param {number} index */
  #go(index) {
    const point = this.#data.points[index];
    if (point) actions.goto(point.id);
  }
}
