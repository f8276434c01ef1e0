"""Plan cells, run them, store them, score them. A cell is one method, at one budget, on one fold of one task."""
