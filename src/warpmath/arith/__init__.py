"""Expressions, primes, and multi-word modular arithmetic for kernels."""
