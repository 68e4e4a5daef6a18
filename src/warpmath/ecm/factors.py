"""A number as a product of coprime parts, refined as divisors come in."""

from collections.abc import Callable
from dataclasses import dataclass

import gmpy2
from gmpy2 import mpz

from warpmath.arith import primality, small_factors

# Pollard's rho runs for a few milliseconds, which finds most factors of up to eight digits. A
# number of one machine word gets enough steps to finish, so that it needs no kernel.
_RHO_STEPS = 1 << 14
_RHO_WORD_STEPS = 1 << 19
_RHO_MOST_BITS = 2048


@dataclass(frozen=True)
class Factor:
    value: int
    exponent: int
    status: primality.Status


class Factors:
    def __init__(
        self, n: mpz, should_stop: Callable[[], object], on_factor: Callable[[Factor, str], None]
    ) -> None:
        """Does all that needs no curve. `on_factor` hears of each new part, and how it came."""
        self._should_stop, self._on_factor, self._n = should_stop, on_factor, n
        self._parts: dict[mpz, Factor] = {}
        small, rest = small_factors.trial_divide(n)
        for prime, exponent in small.items():
            self._record(prime, exponent, "prime", "by trial division")
        if rest > 1:
            self._add(rest, 1, "as a cofactor")

    def all(self) -> tuple[Factor, ...]:
        return tuple(self._parts[value] for value in sorted(self._parts))

    def composites(self) -> list[mpz]:
        return sorted(value for value, part in self._parts.items() if part.status == "composite")

    def split(self, divisor: mpz, how: str) -> None:
        while value := next((c for c in self.composites() if 1 < gmpy2.gcd(c, divisor) < c), None):
            exponent = self._parts.pop(value).exponent
            parts = small_factors.coprime_parts(value, gmpy2.gcd(value, divisor))
            for part in sorted(parts):
                self._add(part, parts[part] * exponent, "as a cofactor" if divisor % part else how)

    def _add(self, value: mpz, exponent: int, how: str) -> None:
        value, power = small_factors.perfect_power(value)
        status = primality.classify(value, self._should_stop)
        self._record(value, exponent * power, status, "as a root" if power > 1 else how)
        if status == "composite" and value.bit_length() <= _RHO_MOST_BITS:
            steps = _RHO_WORD_STEPS if value.bit_length() <= 64 else _RHO_STEPS
            if divisor := small_factors.rho(value, steps):
                self.split(divisor, "by Pollard's rho")

    def _record(self, value: mpz, exponent: int, status: primality.Status, how: str) -> None:
        self._parts[value] = factor = Factor(int(value), exponent, status)
        if value != self._n:
            self._on_factor(factor, how)
