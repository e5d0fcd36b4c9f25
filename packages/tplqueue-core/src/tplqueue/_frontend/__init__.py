"""What every kind of queue shows to its callers: runs, tokens, counts, backpressure and the blocking facade."""
