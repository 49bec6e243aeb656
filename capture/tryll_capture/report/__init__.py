"""Static pages for people who do not run the tool: a playtest's report, and a comparison."""
