"""Tells a job from a sample of its log."""
