"""The pipeline, its workers and its health."""
