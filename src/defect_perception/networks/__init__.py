"""The detectors, in torch. The aircraft never imports them: it runs their exported graphs."""
