"""What a curve costs, counted in modular products. ecm/rates.py turns products into seconds."""

import math

from warpmath.ecm.wheel import Wheel

# Four products, four squares at 0.8 each and the sums, then what the curve's constants add.
STEP_PRODUCTS = {0: 9.6, 1: 7.8, 2: 8.6, 3: 7.7}
_FIXED_PRODUCTS = 1500.0  # Building the curve, and the inversion that ends stage 1.
_TYPICAL_SLOTS = 4096


def stage1_products(b1: int, param: int) -> float:
    return b1 / math.log(2) * STEP_PRODUCTS[param] + _FIXED_PRODUCTS


def curve_products(b1: int, b2: int, param: int) -> float:
    return stage1_products(b1, param) + Wheel.choose(b1, b2, _TYPICAL_SLOTS).cost(b1, b2)
