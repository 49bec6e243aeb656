// What takes a look at every turn: the counts, the plots, and the order of a sorted list.

/** How many times its own cost a survey waits before it is made again. */
const REST = 10;

export class Surveyor {
  /** @type {Survey | undefined} */
  survey;
  /** The source has more to look through. */
  busy = false;
  #progress = "";
  #spent = 0;
  #notBefore = 0;

  /** @param {Source} source @param {View} view @param {string} sort if only an order is wanted */
  constructor(source, view, sort = "") {
    this.sort = /** @type {AskSurvey["sort"]} */ (sort);
    this.source = source;
    this.view = view;
  }

  /** A survey that is under way keeps its view. @param {Overview | undefined} overview @param {View} view */
  async load(overview, view = this.view) {
    if (!this.busy) this.view = view;
    const { since } = this.view.filter;
    const names = overview?.agents.map(({ character }) => character);
    const progress = [overview?.events, overview?.evicted.observations, names, since].join();
    const began = performance.now();
    if (!this.busy && (progress === this.#progress || began < this.#notBefore)) return;
    const survey = await this.source.survey({ view: this.view, sort: this.sort });
    if (!this.busy) [this.#progress, this.#spent] = [progress, 0];
    this.busy = survey.partial;
    this.#spent += performance.now() - began;
    this.#notBefore = performance.now() + REST * this.#spent;
    if (!survey.partial) this.survey = survey;
  }
}
