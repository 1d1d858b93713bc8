"""Trains several kinds of model on one job, and sets them side by side."""
