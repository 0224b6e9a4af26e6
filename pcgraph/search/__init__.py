"""Searching the space of networks: `sweeping` over a file's params, `exploring` by property.

Only a trial imports torch; the process that runs the search does not.
"""
