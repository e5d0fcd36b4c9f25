"""The in-memory queues."""
