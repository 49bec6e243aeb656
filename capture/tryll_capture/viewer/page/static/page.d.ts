// The types that only the page has. shapes.d.ts has those that it shares with Python.

type Texts = Record<string, string>;
type Child = Node | string | null | undefined | false | 0 | Child[];

/** The journal behind a server, a dropped file, or the data inside an exported page. */
interface Source {
  news(query: AskNews): Promise<News>;
  page(query: AskPage): Promise<Page>;
  turn(query: AskTurn): Promise<TurnDetail>;
  survey(query: AskSurvey): Promise<Survey>;
  why(query: AskWhy): Promise<Why>;
}
