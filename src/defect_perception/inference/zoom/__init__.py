"""Finds the hardware in the whole frame, and then looks at it closely."""
