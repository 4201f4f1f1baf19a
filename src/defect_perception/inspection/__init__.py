"""From frames to alerts: the pipeline, tracking and the defect map."""
