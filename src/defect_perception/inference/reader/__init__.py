"""Straightens each insulator string, and reads it disc by disc."""
