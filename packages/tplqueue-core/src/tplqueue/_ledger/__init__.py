"""Stored jobs as rows, and every change of their state."""
