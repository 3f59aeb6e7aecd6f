"""Scenes that lie side by side: which ones touch, and how to read across their edges."""
