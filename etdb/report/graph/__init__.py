"""The report's graph: each diagram is laid out with Graphviz, and packed as JSON for the page."""
