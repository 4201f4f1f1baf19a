"""TinyDef-DETR: RT-DETR with four changes for small defects."""
