// The three panes. One loop asks the source for everything, a query at a time, so that answers
// never cross and a slow source is simply asked less often.
//
// The URL says what is shown. The page follows new turns only while the URL names no turn and no
// sort, so following is either wholly on or wholly off.

import { Conversation, characterNames } from "viewer/conversation.js";
import { byId } from "viewer/dom.js";
import { drawEnds } from "viewer/ends.js";
import { Feed, SortedFeed } from "viewer/feed.js";
import { Inspector } from "viewer/inspector.js";
import { watchUser } from "viewer/navigation.js";
import { NOWHERE, isFiltered, linkTo, listKey, readPlace, viewOf } from "viewer/place.js";
import { Plots } from "viewer/plot.js";
import { drawSidebar } from "viewer/sidebar.js";
import { Surveyor } from "viewer/survey.js";
import { drawToolbar } from "viewer/toolbar.js";

/** @import { Place } from "viewer/place.js" */

const BUSY_MS = 100;
const QUIET_MS = 400;
const RETRY_MS = 1500;
const AGENTS = 200;

/**
 * @typedef {object} Frame what surrounds the panes, in a served page or an exported one
 * @property {(place: Place) => Source} sourceAt
 * @property {(viewer: Viewer) => void} draw
 * @property {() => Child} welcome what an empty source shows
 * @property {boolean} live a daemon is recording to the source
 * @property {boolean} idle no game is connected to that daemon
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
  inspector = new Inspector(() => this.draw());

  #plots = new Plots();
  #endRest = () => {};
  #woken = false;

  /** @param {Frame} frame */
  constructor(frame) {
    this.frame = frame;
    const source = frame.sourceAt(this.place);
    /** Of every turn. */
    this.whole = new Surveyor(source, viewOf(NOWHERE));
    /** Of the turns that pass the filters. */
    this.listed = this.whole;
    /** Of their order, if they are sorted. @type {Surveyor | undefined} */
    this.sorted = undefined;
    this.feed = this.#newList(source);
    this.conversation.mayFollow = !this.place.turn && !this.place.sort;
    watchUser(this);
    drawToolbar(this.place);
    this.#run();
  }

  /** The turn in the URL, or else the newest one that was followed. */
  get selected() {
    const stays = !this.conversation.following && !this.place.sort;
    return this.place.turn || (stays && this.inspector.detail?.turn.id) || this.feed.leading || "";
  }

  /** @param {Partial<Place>} changes @param {boolean} remember for the Back button */
  go(changes, remember = false) {
    const link = linkTo({ ...this.place, ...changes });
    const method = remember ? "pushState" : "replaceState";
    if (link !== (location.hash || "#")) history[method](null, "", link);
    this.arrive();
  }

  /** The URL has changed, or the source that it names. */
  arrive() {
    const before = this.place;
    this.place = readPlace();
    const source = this.frame.sourceAt(this.place);
    this.conversation.mayFollow = !this.place.turn && !this.place.sort;
    if (source !== this.feed.source) this.#forget(source);
    else if (listKey(before) !== listKey(this.place)) this.feed = this.#newList(source);
    drawToolbar(this.place, this.overview);
    this.draw();
    this.wake();
  }

  reload() {
    this.#forget(this.feed.source);
    this.wake();
  }

  /** Look for news at once. */
  wake() {
    this.#woken = true;
    this.#endRest();
  }

  draw() {
    const { feed, overview, place, selected } = this;
    this.frame.draw(this);
    const { live, editable } = this.frame;
    const agent = this.inspector.detail?.entry.agent;
    const character = characterNames(overview).get(agent ?? "");
    const words = feed.view.filter.search;
    drawSidebar(this);
    this.#plots.draw(this.listed.survey, selected);
    this.inspector.draw({
      words,
      diff: place.diff,
      choices: feed.turns,
      character,
      live,
      editable,
      upstream: overview?.upstream ?? "",
    });
    const evictions = !isFiltered(place) && !place.sort;
    const scene = { selected, live, overview, evictions, sort: place.sort };
    this.conversation.draw(feed, scene, () => drawEnds(this));
    byId("follow").hidden = this.conversation.following;
  }

  /** Drop all that is shown. @param {Source} source */
  #forget(source) {
    this.overview = this.failure = undefined;
    this.seeking = this.place.turn !== "";
    this.inspector.forget();
    this.conversation.unfolded.clear();
    this.whole = new Surveyor(source, viewOf(NOWHERE));
    this.feed = this.#newList(source);
  }

  /** @param {Source} source */
  #newList(source) {
    const view = viewOf(this.place);
    this.listed = isFiltered(this.place) ? new Surveyor(source, view) : this.whole;
    this.sorted = this.place.sort ? new Surveyor(source, view, this.place.sort) : undefined;
    this.conversation.restart();
    return this.place.sort ? new SortedFeed(source, view) : new Feed(source, view);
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
        if (!this.#woken) this.failure = /** @type {Error} */ (error);
      }
      this.draw();
      await new Promise((resolve) => {
        this.#endRest = () => resolve(undefined);
        // A hidden tab asks nothing, so that the daemon's reading process can end.
        if (this.#woken || !document.hidden) setTimeout(resolve, this.#woken ? 0 : rest);
      });
    }
  }

  /** Gives how long to rest afterwards. The user may replace the feed meanwhile. @param {Feed} feed */
  async #step(feed) {
    feed.slide(viewOf(this.place));
    const news = await feed.review(this.agents, this.inspector.detail?.entry);
    if (feed === this.feed && news.overview) this.#hear(news, news.overview);
    if (feed === this.feed && this.#wantsOlder) await feed.loadOlder();
    if (feed === this.feed && this.#wantsNewer) await feed.loadNewer();
    if (feed === this.feed && this.conversation.following && feed.behind) await this.#skipToEnd();
    if (feed !== this.feed) return 0;
    this.draw();
    await this.inspector.load(feed.source, this.selected, this.place.diff);
    if (feed === this.feed && this.seeking) this.#seek();
    if (feed !== this.feed) return 0;
    this.draw();
    if (!feed.turns.length && this.#wantsOlder && !this.place.sort) return 0; // still searching
    await this.#survey(feed);
    const isBusy = [this.whole, this.listed, this.sorted].some((each) => each?.busy) || !feed.stamp;
    if (isBusy || this.#wantsOlder || this.#wantsNewer) return 0;
    return news.overview ? BUSY_MS : QUIET_MS;
  }

  /** The old feed stays in sight until the new one has something to show. */
  async #skipToEnd() {
    const [old, fresh] = [this.feed, this.feed.restarted()];
    await fresh.loadOlder();
    fresh.grown = true;
    if (old === this.feed && this.conversation.following) this.feed = fresh;
  }

  /** @param {Feed} feed */
  async #survey(feed) {
    const { whole, listed, sorted, overview } = this;
    // Each takes a pass over every turn, so the one that the user waits for goes first.
    await sorted?.load(overview, feed.view);
    if (feed === this.feed && feed instanceof SortedFeed && sorted?.survey) {
      feed.arrange(sorted.survey.slowest);
    }
    if (sorted?.busy || !feed.stamp) return;
    if (listed !== whole) await listed.load(overview, feed.view);
    if (listed === whole || !listed.busy) await whole.load(overview);
  }

  /** @param {News} news @param {Overview} overview */
  #hear(news, overview) {
    if (this.overview && this.overview.era !== overview.era) {
      const { file, bytes, mode } = this.place;
      this.go({ ...NOWHERE, file, bytes, mode });
      return this.#forget(this.feed.source);
    }
    this.overview = overview;
    this.inspector.hear(news);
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
    const { feed } = this;
    const { entry, turn } = this.inspector.detail ?? {};
    if (turn && turn.id !== this.selected) return;
    const isHeld = entry && feed.get(entry.seq)?.card;
    if (feed instanceof SortedFeed) {
      if (!isHeld && (feed.hasOlder || feed.behind || !feed.stamp)) return;
    } else if (entry && !isHeld && feed.around !== entry.seq) {
      this.feed = feed.restarted(entry.seq);
      return;
    }
    this.seeking = false;
    this.draw();
    this.conversation.reveal(isHeld ? this.selected : (feed.leading ?? ""), "center");
  }

  #scrolled() {
    this.draw();
    if (this.#wantsOlder || this.#wantsNewer) this.wake();
  }
}
