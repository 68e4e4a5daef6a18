"""Polynomials from SymPy's objects. It is imported only once the user has handed one over."""

from typing import Any

import sympy

from warpmath.errors import InputError
from warpmath.mq.formats import names
from warpmath.mq.formats.algebra import ONE, Equations, Polynomial
from warpmath.text import excerpt


class Translator:
    def __init__(self, equations: Equations) -> None:
        self._equations = equations
        self._symbols: dict[str, Any] = {}
        self._done: dict[Any, Polynomial] = {}  # Expressions share their parts.

    def polynomial(self, equation: Any) -> Polynomial:
        if equation is sympy.true:
            return set()
        if equation is sympy.false:
            raise InputError(
                "SymPy has decided over the integers that it is false, which it may not be "
                "modulo 2; pass lhs - rhs"
            )
        try:
            if isinstance(equation, sympy.Equality):
                return self._value(equation.lhs) ^ self._value(equation.rhs)
            return self._value(equation)
        except RecursionError:
            raise InputError("it is nested too deeply") from None

    def _value(self, node: Any) -> Polynomial:
        if not isinstance(node, sympy.Basic):
            raise InputError(f"a {type(node).__name__} is not a SymPy expression")
        if node not in self._done:
            self._done[node] = self._evaluate(node)
        return self._done[node]

    def _evaluate(self, node: Any) -> Polynomial:
        if isinstance(node, sympy.Poly):
            if node.domain.characteristic() not in (0, 2):
                raise InputError(f"the field is {node.domain}, and it must be GF(2)")
            for generator in node.gens:
                self._value(generator)
            return self._value(node.as_expr())
        if isinstance(node, sympy.Symbol | sympy.Indexed):
            name = names.spelling(str(node))
            if self._symbols.setdefault(name, node) != node:
                raise InputError(f"two different symbols are named {excerpt(name)}")
            return {self._equations.variable(name)}
        if isinstance(node, sympy.Integer):
            return {ONE} if node.p & 1 else set()
        if isinstance(node, sympy.Add):
            result: Polynomial = set()
            for each in node.args:
                result ^= self._value(each)
            return result
        if isinstance(node, sympy.Mul):
            result = {ONE}
            for each in node.args:
                result = self._equations.product(result, self._value(each))
            return result
        if isinstance(node, sympy.Pow) and node.exp.is_Integer and node.exp >= 0:
            base = self._value(node.base)
            return base if node.exp else {ONE}
        if isinstance(node, sympy.Mod) and node.args[1] == 2:
            return self._value(node.args[0])
        raise InputError(f"'{excerpt(str(node))}' is not a polynomial with integer coefficients")
