// The stretch of the conversation that the page holds. It is bounded, however long a tab is open.

const CAPACITY = 500;
const EVENTS_PER_ENTRY = 20;
const PAGE = 40;

export class Feed {
  /** In order. @type {FeedEntry[]} */
  entries = [];
  stamp = "";
  hasOlder = true;
  /** The share of the source that lies before what has been looked through. */
  unsearched = 1;
  /** The source has changed, so it may have more at the end. */
  #stale = false;

  /** @param {Source} source @param {View} view @param {number} around a `seq`, or 0 for the end */
  constructor(source, view, around = 0) {
    this.source = source;
    this.view = view;
    this.around = around;
    this.before = around && around + 1;
    this.after = around;
    /** The end is known to lie beyond what is held. */
    this.behind = around > 0;
    this.started = false;
    /** Entries have been added at the end since it started. */
    this.grown = false;
  }

  get hasNewer() {
    return this.started && (this.behind || this.#stale);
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

  /** The turn that is shown until the user chooses one. */
  get leading() {
    const line = this.entries.findLast(({ card }) => card?.kind === "dialogue");
    return line?.card?.id ?? this.turns.at(-1);
  }

  restarted(around = 0) {
    return new Feed(this.source, this.view, around);
  }

  /** The same view at a later time: what has left its window goes. @param {View} view */
  slide(view) {
    if (view.filter.since === this.view.filter.since) return;
    this.view = view;
    const since = Date.parse(view.filter.since);
    this.entries = this.entries.filter(
      ({ at, card }) => !at || card?.open || at + (card?.duration_ms ?? 0) >= since,
    );
  }

  /** @param {number} seq */
  get(seq) {
    return this.entries.find((entry) => entry.seq === seq);
  }

  /** Bring the entries up to date. `also` is one more to ask about. @param {number} agents @param {FeedEntry} [also] */
  async review(agents, also) {
    const { view, stamp } = this;
    const versions = new Map(this.entries.map(({ seq, version = "" }) => [seq, version]));
    if (also) {
      const agree = [undefined, also.version].includes(versions.get(also.seq));
      versions.set(also.seq, (agree && also.version) || "");
    }
    const held = [...versions];
    const news = await this.source.news({ view, stamp, held, agents });
    const changed = new Map(news.changed?.map((entry) => [entry.seq, entry]));
    const kept = this.entries.filter(({ seq }) => !news.gone?.includes(seq));
    this.entries = kept.map((entry) => changed.get(entry.seq) ?? entry);
    this.#stale ||= this.started && news.stamp !== stamp;
    this.stamp = news.stamp;
    return news;
  }

  async loadOlder() {
    const page = await this.source.page({ view: this.view, before: this.before, after: null });
    if (!this.started) this.after ||= page.last_seq;
    this.started = true;
    this.before = page.reached;
    this.hasOlder = !page.done;
    this.unsearched = page.behind;
    this.#add(page);
    while (this.#isFull) {
      this.after = (this.entries.pop()?.seq ?? 0) - 1;
      this.behind = true;
    }
  }

  async loadNewer() {
    const page = await this.source.page({ view: this.view, before: 0, after: this.after });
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
    this.entries = [...this.entries, ...page.entries].sort((a, b) => a.seq - b.seq);
  }
}

/** The slowest turns, slowest first. A survey names them, and `review` then fetches them. */
export class SortedFeed extends Feed {
  started = true;
  /** @type {number[]} */
  #order = [];
  #length = PAGE;

  get hasNewer() {
    return this.behind;
  }

  get leading() {
    return this.turns[0];
  }

  /** @param {number[]} order */
  arrange(order) {
    if (order === this.#order) return;
    this.#order = order;
    this.hasOlder = false;
    this.#list();
  }

  async loadOlder() {}

  async loadNewer() {
    this.#length += PAGE;
    this.#list();
  }

  #list() {
    const seqs = this.#order.slice(0, this.#length);
    if (!seqs.every((seq) => this.get(seq))) this.stamp = "";
    this.entries = seqs.map((seq) => this.get(seq) ?? { seq });
    this.behind = seqs.length < this.#order.length;
  }
}
