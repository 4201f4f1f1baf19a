"""Insulator strings as training data: their labels, painted ones, and the reader's task."""
