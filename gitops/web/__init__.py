"""The read-only web page, its API, probes and metrics. It reads only the store, so any replica can serve it."""
