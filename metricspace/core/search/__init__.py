"""Answering queries against one snapshot of an index."""
