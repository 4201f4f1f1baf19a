"""MAVLink: poses from the autopilot, texts to the pilot and, on request, commands."""
