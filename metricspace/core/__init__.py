"""The orchestrator. It names no metric and no algorithm."""
