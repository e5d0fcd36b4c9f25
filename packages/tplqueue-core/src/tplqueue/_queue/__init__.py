"""`CacheQueue`, which is a client and a worker on one event loop."""
