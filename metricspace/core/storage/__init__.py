"""Saving, loading and pickling indexes. docs/storage.md describes the file."""
