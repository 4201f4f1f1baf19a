"""The camera's lens and mount."""
