"""Quadratic equations over GF(2)."""
