"""Running jobs in this process: slots, attempts and threads. It does not know where jobs come from."""
