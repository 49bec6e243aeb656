// The types that only the page has. shapes.d.ts has those that it shares with Python.

type Texts = Record<string, string>;
type Child = Node | string | null | undefined | false | 0 | Child[];

/** A filter with nothing left out. */
type WholeFilter = Required<Filter>;
type Asking<Query> = Query & { filter: WholeFilter };

/** The journal behind a server, a dropped file, or the data inside an exported page. */
interface Source {
  news(query: Asking<AskNews>): Promise<News>;
  page(query: Asking<AskPage>): Promise<Page>;
  turn(query: AskTurn): Promise<Detail>;
  plot(query: Asking<AskPlot>): Promise<Plot>;
}

/** What the URL says. Every value is text, and empty by default. */
type Place = Record<
  "turn" | "diff" | "q" | "prompts" | "agent" | "show" | "time" | "from" | "to" | "mode",
  string
>;
