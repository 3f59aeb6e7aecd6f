"""The labelling page: its HTML, style sheet and scripts."""
