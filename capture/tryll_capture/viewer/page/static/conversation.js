// The middle pane: it draws a feed, and holds still under the reader while that changes.

import { entryElement } from "viewer/cards.js";
import { byId, morph } from "viewer/dom.js";

/** @import { Feed } from "viewer/feed.js" */

const NEAR_PX = 600;
const END_PX = 24;

export class Conversation {
  /** False while a turn or a sort is chosen. */
  mayFollow = true;
  /** Turns that the user has opened or folded. @type {Map<string, boolean>} */
  folds = new Map();
  /** Events whose JSON is shown. @type {Set<number>} */
  unfolded = new Set();

  #pane = byId("conversation");
  #list = byId("entries");
  #top = 0;
  /** The user has not scrolled away from the end. */
  #atEnd = true;
  /** @type {Feed | undefined} */
  #feed;
  /** The feed in which the user has scrolled down. @type {Feed | undefined} */
  #scrolled;
  /** For the turn that was last brought into sight, until the user scrolls. @type {(() => void) | undefined} */
  #revealAgain;
  /** The newest turn, until something new comes. @type {HTMLElement | undefined} */
  #opening;
  /** @type {Map<number, {entry: FeedEntry, look: string, element: HTMLElement}>} */
  #drawn = new Map();

  /** @param {() => void} onScroll */
  constructor(onScroll) {
    this.#pane.addEventListener("scroll", () => {
      const moved = this.#pane.scrollTop - this.#top;
      this.#top = this.#pane.scrollTop;
      if (moved && this.#below > END_PX && (moved < 0 || this.#opening)) this.#atEnd = false;
      if (moved > 0 && this.#below <= END_PX && !this.#feed?.behind) this.#atEnd = true;
      if (moved > 0) this.#scrolled = this.#feed;
      if (moved) this.#revealAgain = undefined;
      if (moved) onScroll();
    });
    // The plots come later than the turns, and take room from this pane.
    new ResizeObserver(() => (this.following ? this.#follow() : this.#revealAgain?.())).observe(
      this.#pane,
    );
  }

  get following() {
    return this.mayFollow && this.#atEnd;
  }

  set following(wanted) {
    this.#atEnd = wanted;
    this.#top = this.#pane.scrollTop; // a scroll that has not been heard of yet no longer counts
  }

  /** For another list. */
  restart() {
    this.#arrange(new Map());
    this.folds.clear();
    this.following = true;
  }

  get nearTop() {
    return this.#pane.scrollTop < NEAR_PX;
  }

  get nearEnd() {
    return this.#below < NEAR_PX;
  }

  /**
   * @param {Feed} feed
   * @param {{selected: string, live: boolean, evictions: boolean, sort: string, overview?: Overview}} scene
   * @param {() => void} drawEnds
   */
  draw(feed, scene, drawEnds) {
    const { selected, live, evictions, overview } = scene;
    const anchors = this.#anchors(selected);
    const names = characterNames(overview);
    const newest = feed.behind ? undefined : feed.leading;
    const { filter, mode } = feed.view;
    const entries = feed.entries.filter((entry) => entry.card || entry.note || entry.events);
    const drawn = new Map();
    for (const [index, entry] of entries.entries()) {
      const { id = "", open = false } = entry.card ?? {};
      const usual = mode !== "conversation" || (open && live) || id === selected || id === newest;
      const look = {
        character: names.get(entry.agent ?? "") ?? entry.character ?? "",
        beginsRecording: entry.recording !== entries[index - 1]?.recording,
        selected: id === selected,
        expanded: this.folds.get(id) ?? usual,
        unfolded: (entry.events ?? []).map(({ seq }) => seq).filter((n) => this.unfolded.has(n)),
        words: filter.search,
        byFirstToken: scene.sort === "ttft_ms",
        live,
        evictions,
      };
      const old = this.#drawn.get(entry.seq);
      const now = { entry, look: JSON.stringify(look), element: old?.element };
      if (!old) now.element = entryElement(entry, look);
      else if (old.entry !== entry || old.look !== now.look)
        morph(old.element, entryElement(entry, look));
      drawn.set(entry.seq, now);
    }
    this.#arrange(drawn);
    drawEnds();
    this.#feed = feed;
    const untouched = !feed.grown && feed !== this.#scrolled && mode === "conversation";
    this.#opening = untouched && newest ? this.#elementOf(newest) : undefined;
    const anchor = anchors.find(({ element }) => element.isConnected);
    if (this.following) this.#follow();
    else if (anchor) this.#scrollTo(this.#pane.scrollTop + topOf(anchor.element) - anchor.top);
  }

  /** @param {string} turn @param {ScrollLogicalPosition} block */
  reveal(turn, block) {
    const element = this.#elementOf(turn);
    const tall = element && element.offsetHeight > this.#pane.clientHeight;
    element?.scrollIntoView({ block: tall ? "start" : block });
    this.#revealAgain = () => this.reveal(turn, "nearest");
    this.#top = this.#pane.scrollTop;
  }

  /** @param {string} turn */
  isExpanded(turn) {
    return Boolean(this.#elementOf(turn)?.querySelector("[data-expanded]"));
  }

  get #below() {
    return this.#pane.scrollHeight - this.#pane.clientHeight - this.#pane.scrollTop;
  }

  /** @param {string} turn */
  #elementOf(turn) {
    return [...this.#drawn.values()].find(({ entry }) => entry.card?.id === turn)?.element;
  }

  /** What should stay where it is: the selected turn if in sight, or else the rest. @param {string} selected */
  #anchors(selected) {
    const { top, bottom } = this.#pane.getBoundingClientRect();
    const elements = [
      this.#elementOf(selected),
      ...[...this.#drawn.values()].map((d) => d.element),
    ];
    return (this.following ? [] : elements).flatMap((element) => {
      const box = element?.getBoundingClientRect();
      return element && box && box.bottom > top && box.top < bottom
        ? [{ element, top: box.top }]
        : [];
    });
  }

  /** @param {Map<number, {entry: FeedEntry, look: string, element: HTMLElement}>} drawn */
  #arrange(drawn) {
    for (const [seq, { element }] of this.#drawn) if (!drawn.has(seq)) element.remove();
    let next = this.#list.firstChild;
    for (const { element } of drawn.values()) {
      if (element === next) next = element.nextSibling;
      else this.#list.insertBefore(element, next);
    }
    this.#drawn = drawn;
  }

  /** To the end, unless the notes after the newest turn would push it out of sight on opening. */
  #follow() {
    const { scrollTop, scrollHeight } = this.#pane;
    const leaving = scrollTop < this.#top - END_PX && this.#below > END_PX; // the event is to come
    const opening = this.#opening?.nextSibling && this.#opening;
    const limit = opening ? scrollTop + topOf(opening) - topOf(this.#pane) : scrollHeight;
    if (!leaving) this.#scrollTo(limit);
  }

  /** Our own scrolling is not the user's. @param {number} top */
  #scrollTo(top) {
    if (Math.abs(top - this.#pane.scrollTop) < 1) return;
    this.#pane.scrollTop = top;
    this.#top = this.#pane.scrollTop;
  }
}

/** @param {Element} element */
function topOf(element) {
  return element.getBoundingClientRect().top;
}

/** By agent. These are newer than an entry's own, since a label may come at any time. @param {Overview} [overview] */
export function characterNames(overview) {
  const named = overview?.agents.filter(({ is_read }) => !is_read);
  return new Map(named?.map(({ key, character }) => [key, character]));
}
