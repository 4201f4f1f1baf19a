"""Findings, campaigns, the exports and the report."""
