"""`elnas label`: a local web page for painting labels, with a live preview."""
