"""YOLOv8 with a branch for monocular depth, and adaptive progressive feature fusion."""
