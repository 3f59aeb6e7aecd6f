"""Active learning: proposes uncertain and diverse patches to label next."""
