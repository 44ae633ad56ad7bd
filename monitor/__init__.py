"""Afterscore: monitoring for classifiers whose ground truth arrives late."""
