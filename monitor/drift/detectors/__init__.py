"""The detectors, which open and resolve alerts."""
