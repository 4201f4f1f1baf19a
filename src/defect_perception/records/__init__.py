"""The record of an inspection, and its writer."""
