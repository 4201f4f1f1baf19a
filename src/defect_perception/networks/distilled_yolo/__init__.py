"""The knowledge-distilled lightweight YOLO for corroded fittings."""
