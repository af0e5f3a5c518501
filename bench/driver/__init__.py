"""Runs oxpool and its peers side by side, and judges the ratios."""
