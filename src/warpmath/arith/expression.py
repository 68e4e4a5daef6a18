"""Evaluate integer expressions exactly. A result's size is judged before it is computed."""

import math
import operator
from itertools import combinations
from typing import SupportsIndex

import gmpy2
from gmpy2 import mpz

from warpmath.arith.grammar import Step, parse
from warpmath.arith.small_factors import trial_divide
from warpmath.errors import InputError, excerpt

MAX_BITS = 1 << 22  # Of any one value: 1.26 million digits.
_MAX_TOTAL_BITS = 8 * MAX_BITS  # Of all of them, which keeps an evaluation under a second.
_MAX_LENGTH = 2 * MAX_BITS

Integer = SupportsIndex | str
"""An integer, or an expression for one."""


def integer(value: Integer, name: str, least: int, most: int | None = None) -> mpz:
    """The value of a user's argument, which must lie between `least` and `most`."""
    if isinstance(value, str):
        number = evaluate(value, name)
    elif isinstance(value, SupportsIndex) and not isinstance(value, bool):
        number = mpz(operator.index(value))
    else:
        raise InputError(f"{name} must be an integer or an expression, not {type(value).__name__}")
    if number.bit_length() > MAX_BITS:
        raise InputError(f"{name} is too large: the limit is {MAX_BITS:,} bits")
    if number < least or (most is not None and number > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} must be {allowed}, not {excerpt(str(number))}")
    return number


def evaluate(text: str, name: str = "the number") -> mpz:
    try:
        if len(text) > _MAX_LENGTH:
            raise InputError("it is too long")
        return _Evaluation().run(parse(text))
    except InputError as error:
        raise InputError(f"cannot use '{excerpt(text)}' as {name}: {error}") from None


class _Evaluation:
    def __init__(self) -> None:
        self._total_bits = 0.0

    def run(self, steps: list[Step]) -> mpz:
        stack: list[mpz] = []
        for operation, text in steps:
            if operation == "literal":
                stack.append(self._literal(text))
            elif operation == "factorial":
                stack.append(self._factorial(stack.pop(), text))
            elif operation == "#":
                stack.append(self._primorial(stack.pop()))
            elif operation == "negate":
                stack.append(self._binary("-", mpz(0), stack.pop()))
            else:
                right = stack.pop()
                stack.append(self._binary(operation, stack.pop(), right))
        return stack.pop()

    def _afford(self, count: mpz | int, bits_each: float = 1) -> None:
        """Refuse to go on to a value of about `count * bits_each` bits if that is too much."""
        bits = int(min(count, 1 << 64)) * bits_each
        if bits > MAX_BITS:
            raise InputError(f"it is too large: the limit is {MAX_BITS:,} bits")
        self._total_bits += bits
        if self._total_bits > _MAX_TOTAL_BITS:
            raise InputError("it has too many large terms")

    def _binary(self, operation: str, a: mpz, b: mpz) -> mpz:
        if operation == "^":
            return self._power(a, b)
        if operation == "phi":
            return self._cyclotomic(a, b)
        if operation == "*":
            self._afford(a.bit_length() + b.bit_length())
            return a * b
        if operation == "/":
            return self._quotient(a, b)
        self._afford(max(a.bit_length(), b.bit_length()))
        return a + b if operation == "+" else a - b

    def _literal(self, text: str) -> mpz:
        text = text.replace("_", "")
        if text.startswith("0x"):
            self._afford(len(text) - 2, 4)
            return mpz(text[2:], 16)
        mantissa, _, exponent = text.partition("e")
        whole, _, fraction = mantissa.partition(".")
        self._afford(len(mantissa) + len(exponent), math.log2(10))
        digits, shift = (
            mpz(whole + fraction, 10),
            mpz(exponent.lstrip("+") or "0", 10) - len(fraction),
        )
        scale = self._power(mpz(10), abs(shift))
        if shift < 0 and digits % scale:
            raise InputError(f"{excerpt(text)} is not a whole number")
        return digits * scale if shift >= 0 else digits // scale

    def _quotient(self, a: mpz, b: mpz) -> mpz:
        if b == 0:
            raise InputError("it divides by zero")
        self._afford(a.bit_length())
        quotient, remainder = divmod(a, b)
        if remainder:
            raise InputError("the division is not exact")
        return quotient

    def _power(self, base: mpz, exponent: mpz) -> mpz:
        if exponent < 0:
            raise InputError("an exponent is negative")
        if abs(base) <= 1:
            return base ** (exponent and 2 - exponent % 2)
        self._afford(exponent, math.log2(int(abs(base))))
        return base**exponent

    def _factorial(self, n: mpz, text: str) -> mpz:
        step = mpz(len(text) if text.endswith("!") else mpz(text[1:], 10))
        if n < 0 or step == 0:
            raise InputError("n!k needs n >= 0 and k >= 1")
        if n <= step:
            return max(n, mpz(1))
        self._afford(n // step, max(1, math.log2(int(n)) - math.log2(math.e)))
        if n.bit_length() > 62:
            raise InputError("n!k needs n below 2^62")
        return gmpy2.multi_fac(int(n), int(step))

    def _primorial(self, n: mpz) -> mpz:
        if n < 0:
            raise InputError("n# needs n >= 0")
        self._afford(n, math.log2(math.e))
        return gmpy2.primorial(int(n))

    def _cyclotomic(self, n: mpz, x: mpz) -> mpz:
        """Phi(n, x), the product of (x^(n/d) - 1)^mu(d) over the divisors d of n."""
        if n < 1:
            raise InputError("Phi(n, x) needs n >= 1")
        self._afford(n)  # So that trial division factors n.
        small, rest = trial_divide(n)
        primes = [*small, *([rest] if rest > 1 else [])]
        products = [mpz(1), mpz(1)]
        for size in range(len(primes) + 1):
            for chosen in combinations(primes, size):
                exponent = n // math.prod(chosen)
                # At x = 1 or -1 a factor may vanish. Its derivative then gives the limit.
                factor = self._power(x, exponent) - 1 or x * exponent
                products[size % 2] = self._binary("*", products[size % 2], factor)
        is_root = (n, x) in ((1, 1), (2, -1))
        return mpz(0) if is_root else products[0] // products[1]
