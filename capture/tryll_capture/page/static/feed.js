// The stretch of the conversation that the page holds. It is bounded, however long a tab is open.

const CAPACITY = 500;
const EVENTS_PER_ENTRY = 20;
/** In events. It is quicker to start again from the end than to catch up on more. */
const FAR_BEHIND = 20_000;

export class Feed {
  /** In order. @type {Entry[]} */
  entries = [];
  stamp = "";
  hasOlder = true;
  /** The source has changed, so it may have more at the end. */
  #stale = false;

  /** @param {Source} source @param {WholeFilter} filter @param {number} around a `seq`, or 0 for the end */
  constructor(source, filter, around = 0) {
    this.source = source;
    this.filter = filter;
    this.around = around;
    this.before = around && around + 1;
    this.after = around;
    /** The end is known to lie beyond what is held. */
    this.behind = around > 0;
    this.started = false;
    /** Entries have been added at the end since it started. */
    this.grown = false;
    this.lastSeq = 0;
  }

  get hasNewer() {
    return this.started && (this.behind || this.#stale);
  }

  get isFarBehind() {
    return this.behind && this.lastSeq - this.after > FAR_BEHIND;
  }

  /** Another page would push nothing out. */
  get hasRoom() {
    return this.entries.length < CAPACITY / 2;
  }

  get #isFull() {
    const weight = this.entries.reduce((sum, entry) => sum + (entry.events?.length ?? 0), 0);
    return this.entries.length > 2 && this.entries.length + weight / EVENTS_PER_ENTRY > CAPACITY;
  }

  get turns() {
    return this.entries.flatMap(({ card }) => (card ? [card.id] : []));
  }

  restarted(around = 0) {
    return new Feed(this.source, this.filter, around);
  }

  /** @param {number} seq */
  get(seq) {
    return this.entries.find((entry) => entry.seq === seq);
  }

  /** Bring the entries up to date. `also` is one more to ask about. @param {number} agents @param {Entry} [also] */
  async review(agents, also) {
    const { filter, stamp } = this;
    const versions = new Map(this.entries.map(({ seq, version = "" }) => [seq, version]));
    if (also) {
      const agree = [undefined, also.version].includes(versions.get(also.seq));
      versions.set(also.seq, (agree && also.version) || "");
    }
    const held = [...versions];
    const news = await this.source.news({ filter, stamp, held, agents });
    const changed = new Map(news.changed?.map((entry) => [entry.seq, entry]));
    const kept = this.entries.filter(({ seq }) => !news.gone?.includes(seq));
    this.entries = kept.map((entry) => changed.get(entry.seq) ?? entry);
    this.#stale ||= this.started && news.stamp !== stamp;
    this.stamp = news.stamp;
    return news;
  }

  async loadOlder() {
    const page = await this.source.page({ filter: this.filter, before: this.before });
    if (!this.started) this.after ||= page.last_seq;
    this.started = true;
    this.before = page.reached;
    this.hasOlder = !page.done;
    this.#add(page);
    while (this.#isFull) {
      this.after = (this.entries.pop()?.seq ?? 0) - 1;
      this.behind = true;
    }
  }

  async loadNewer() {
    const page = await this.source.page({ filter: this.filter, after: this.after });
    this.after = page.reached;
    this.behind = !page.done;
    this.#stale = false;
    this.grown ||= page.entries.length > 0;
    this.#add(page);
    while (this.#isFull) {
      this.before = (this.entries.shift()?.seq ?? 0) + 1;
      this.hasOlder = true;
    }
  }

  /** @param {Page} page */
  #add(page) {
    this.lastSeq = page.last_seq;
    this.entries = [...this.entries, ...page.entries].sort((a, b) => a.seq - b.seq);
  }
}
