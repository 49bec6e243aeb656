// The three panes. One loop asks the source for everything, a query at a time, so that answers
// never cross and a slow source is simply asked less often.

import { Conversation } from "viewer/conversation.js";
import { byId } from "viewer/dom.js";
import { drawEnds } from "viewer/ends.js";
import { Feed } from "viewer/feed.js";
import { Inspector } from "viewer/inspector.js";
import { watchUser } from "viewer/navigation.js";
import { UNFILTERED, filterKey, filterOf, isFiltered, linkTo, readPlace } from "viewer/place.js";
import { Plots } from "viewer/plot.js";
import { drawSidebar } from "viewer/sidebar.js";
import { drawToolbar } from "viewer/toolbar.js";

const BUSY_MS = 100;
const QUIET_MS = 400;
const RETRY_MS = 1500;
const AGENTS = 200;

/**
 * @typedef {object} Frame what surrounds the panes, in a served page or an exported one
 * @property {(viewer: Viewer) => void} draw
 * @property {() => Child} welcome what an empty source shows
 * @property {boolean} live a daemon is recording to the source
 * @property {boolean} editable
 */

export class Viewer {
  place = readPlace();
  /** @type {Overview | undefined} */
  overview;
  /** Why the last query failed. @type {(Error & {status?: number}) | undefined} */
  failure;
  /** How many agents to list. */
  agents = AGENTS;
  /** The selected turn is yet to be brought into sight. */
  seeking = this.place.turn !== "";
  conversation = new Conversation(() => this.#scrolled());

  #inspector = new Inspector(() => this.draw());
  #plots = new Plots();
  #alarm = () => {};
  #woken = false;

  /** @param {Source} source @param {Frame} frame */
  constructor(source, frame) {
    this.frame = frame;
    this.feed = new Feed(source, filterOf(this.place));
    this.conversation.following = !this.seeking;
    watchUser(this);
    drawToolbar(this.place);
    this.#run();
  }

  /** The turn in the URL, or else the newest one that was followed. */
  get selected() {
    const shown = !this.conversation.following && this.#inspector.detail?.turn.id;
    return this.place.turn || shown || (this.feed.turns.at(-1) ?? "");
  }

  /** Drop all that is shown and start again. @param {Source} source */
  open(source) {
    this.overview = undefined;
    this.seeking = false;
    for (const pane of [this.conversation, this.#inspector, this.#plots]) pane.forget();
    this.feed = new Feed(source, this.feed.filter);
    this.go({ ...UNFILTERED, turn: "", diff: "" });
  }

  /** @param {Partial<Place>} changes @param {boolean} remember for the Back button */
  go(changes, remember = false) {
    const link = linkTo({ ...this.place, ...changes });
    const method = remember ? "pushState" : "replaceState";
    if (link !== (location.hash || "#")) history[method](null, "", link);
    this.arrive();
  }

  /** The URL has changed. */
  arrive() {
    const before = this.place;
    this.place = readPlace();
    if (filterKey(before) !== filterKey(this.place)) {
      this.conversation.following = !this.seeking;
      this.conversation.folds.clear();
      this.feed = new Feed(this.feed.source, filterOf(this.place));
    }
    drawToolbar(this.place, this.overview);
    this.draw();
    this.wake();
  }

  /** Look for news at once. */
  wake() {
    this.#woken = true;
    this.#alarm();
  }

  draw() {
    const { feed, overview, place, selected } = this;
    const { live } = this.frame;
    const agent = this.#inspector.detail?.entry.agent;
    const label = overview?.agents.find(({ key }) => key === agent)?.label;
    const words = feed.filter.text;
    this.frame.draw(this);
    drawSidebar(overview, place.agent, this.frame);
    this.#plots.draw(selected);
    this.#inspector.draw({ words, diff: place.diff, choices: feed.turns, label, live });
    const scene = { selected, live, overview, evictions: !isFiltered(place) };
    this.conversation.draw(feed, scene, () => drawEnds(this));
    byId("follow").hidden = this.conversation.following && !place.turn;
  }

  async #run() {
    for (;;) {
      const began = performance.now();
      let rest = RETRY_MS;
      this.#woken = false;
      try {
        rest = await this.#step(this.feed);
        rest &&= Math.max(rest, performance.now() - began);
        this.failure = undefined;
      } catch (error) {
        this.failure = /** @type {Error} */ (error);
      }
      this.draw();
      await new Promise((resolve) => {
        this.#alarm = () => resolve(undefined);
        // A hidden tab asks nothing, so that the daemon's reading process can end.
        if (this.#woken || !document.hidden) setTimeout(resolve, this.#woken ? 0 : rest);
      });
    }
  }

  /** Gives how long to rest afterwards. The user may replace the feed meanwhile. @param {Feed} feed */
  async #step(feed) {
    const news = await feed.review(this.agents, this.#inspector.detail?.entry);
    if (feed === this.feed && news.overview) this.#hear(news, news.overview);
    if (feed === this.feed && this.#wantsOlder) await feed.loadOlder();
    if (feed === this.feed && this.#wantsNewer) await feed.loadNewer();
    if (feed !== this.feed) return 0;
    if (this.conversation.following && feed.isFarBehind) this.feed = feed.restarted();
    this.draw();
    await this.#inspector.load(feed.source, this.selected, this.place.diff);
    if (feed === this.feed && this.seeking) this.#seek();
    if (feed !== this.feed) return 0;
    this.draw();
    await this.#plots.load(feed, this.overview);
    if (this.#wantsOlder || this.#wantsNewer || this.#plots.isPartial) return 0;
    return news.overview ? BUSY_MS : QUIET_MS;
  }

  /** @param {News} news @param {Overview} overview */
  #hear(news, overview) {
    if (this.overview && this.overview.era !== overview.era) return this.open(this.feed.source);
    this.overview = overview;
    this.#inspector.hear(news);
    drawToolbar(this.place, overview);
  }

  get #wantsOlder() {
    const { feed, conversation } = this;
    const lacksTurn = conversation.following && feed.hasRoom && !feed.turns.length;
    return !feed.started || (feed.hasOlder && (conversation.nearTop || lacksTurn));
  }

  get #wantsNewer() {
    const { following, nearEnd } = this.conversation;
    return this.feed.hasNewer && (following || nearEnd || this.seeking);
  }

  /** Bring the selected turn into the feed, and then into sight. */
  #seek() {
    const { entry, turn } = this.#inspector.detail ?? {};
    if (turn && turn.id !== this.selected) return;
    if (entry && !this.feed.get(entry.seq) && this.feed.around !== entry.seq) {
      this.feed = this.feed.restarted(entry.seq);
      return;
    }
    this.seeking = false;
    this.draw();
    if (entry && this.feed.get(entry.seq)) this.conversation.reveal(this.selected, "center");
    else this.conversation.following = true;
  }

  #scrolled() {
    this.draw();
    if (this.#wantsOlder || this.#wantsNewer) this.wake();
  }
}
