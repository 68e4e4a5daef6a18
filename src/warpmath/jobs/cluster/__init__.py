"""A job's units on a Dask cluster.

The coordinator is the process that keeps the journal. Its `link` talks to Dask, `members` knows
the workers and their devices, and `dispatch` leases items to them. On each worker, an `outpost`
runs the usual loop for each device. `messages` is what passes between the two. `addresses`
decides which schedulers are safe to connect to, and `keys` writes an encrypted cluster's settings.
"""
