"""Data sets, losses, the trainer, evaluation and export."""
