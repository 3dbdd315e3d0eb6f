"""Scoring videos, and measuring the scores."""
