"""A `repr` for results. Python's own refuses integers of more than 4,300 digits."""

from gmpy2 import mpz


class BigIntegerRepr:
    """The base of a dataclass that is declared with `repr=False`."""

    def __repr__(self) -> str:
        fields = (
            f"{name}={mpz(value) if type(value) is int else repr(value)}"
            for name, value in vars(self).items()
        )
        return f"{type(self).__name__}({', '.join(fields)})"
