"""The `defect-perception` command."""
