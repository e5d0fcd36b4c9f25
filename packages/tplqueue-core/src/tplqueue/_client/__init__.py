"""Enqueueing into a cache, and looking at and acting on what it holds."""
