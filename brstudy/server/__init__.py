"""A saved model behind HTTP: it answers, learns, loses nothing, and reports how it does."""
