// Turns sigmas into curves, by GMP-ECM's four parametrisations. ecm/curves.py has the formulas.
//
// Lane i gets sigma + i. Building curves on the host would take longer than a short stage 1.

#include "ecm/kernels/points.h"

// A point of Y^2 Z = X^3 + 36 Z^3, the curve whose points name the curves of param 2.
struct Seed {
  Number x, y, z;
};

// P + Q by the complete formulas of Renes, Costello and Batina (2016), which also double, so no
// lane needs a special case.
WM_OUTLINE Seed added(const Seed& p, const Seed& q) {
  const Number three_b = integer(splat(3 * 36), *p.x.modulus);
  const Number xx = p.x * q.x, yy = p.y * q.y, zz = three_b * p.z * q.z, xx3 = twice(xx) + xx;
  const Number xy = p.x * q.y + q.x * p.y, yz = p.y * q.z + q.y * p.z;
  const Number xz = three_b * (p.x * q.z + q.x * p.z), plus = yy + zz, minus = yy - zz;
  return {xy * minus - yz * xz, plus * minus + xx3 * xz, yz * plus + xx3 * xy};
}

struct BuildArguments {
  Batch batch;
  u64 param;
  u64 index_bits;  // The length of the highest lane's index.
  // In Montgomery form: the first sigma, and for param 2 that multiple of (-3, 3).
  alignas(8) Word sigma[kLimbs];
  alignas(8) Word seed_x[kLimbs];
  alignas(8) Word seed_y[kLimbs];
  alignas(8) Word seed_z[kLimbs];
};

struct Curve {
  Number a24, x0;
  Number gcd;  // Of N and what had to be inverted.
};

WM_INLINE Curve suyama_curve(const Number& s, const Modulus& m) {
  const Number u = squared(s) - integer(splat(5), m), v = twice(twice(s));
  const Number u3 = squared(u) * u, u3_16 = integer(splat(16), m) * u3, gap = v - u;
  const Inversion w = invert(u3_16 * squared(v) * v);
  return {squared(gap * v) * gap * (twice(u) + u + v) * w.inverse, u3_16 * u3 * w.inverse, w.gcd};
}

// With t = p / q, a24 = (q^4 - 6 p^2 q^2 + 8 p^3 q - 3 p^4) / (16 p^3 q) = (q - p)^3 (q + 3p) / ...
WM_INLINE Curve seeded_curve(const BuildArguments& args, Limb index, const Modulus& m) {
  const Number three = integer(splat(3), m), one = constant(m.one, m);
  Seed point{constant(args.seed_x, m), constant(args.seed_y, m), constant(args.seed_z, m)};
  Seed power{bare(Limb{}, m) - three, three, one};
  WM_UNROLL(1) for (u32 bit = 0; bit < args.index_bits; ++bit) {
    const Limb set = Limb{} - (index >> bit & 1);
    const Seed next = added(point, power);
    point = {select(set, next.x, point.x), select(set, next.y, point.y),
             select(set, next.z, point.z)};
    power = added(power, power);
  }
  const Number p = three * (point.x + twice(point.z)) + point.y;
  const Number q = twice(point.y - three * point.z), gap = q - p;
  // Z joins the inversion so that a seed at infinity mod a prime is a find.
  const Inversion w = invert(integer(splat(16), m) * squared(p) * p * q * point.z);
  return {squared(gap) * gap * (q + three * p) * point.z * w.inverse, twice(one), w.gcd};
}

WM_KERNEL(build_curves, BuildArguments) {
  const Modulus& m = args.batch.modulus;
  const Numbers curves{args.batch.curves, item, m};
  const Number one = constant(m.one, m), unit = bare(splat(1), m);
  const Number sigma = constant(args.sigma, m) + integer(lane_index(item), m);
  Curve curve{one, twice(one), unit};
  if (args.param == 0) {
    curve = suyama_curve(sigma, m);
  } else if (args.param == 2) {
    curve = seeded_curve(args, lane_index(item), m);
  } else {
    // A short product with this multiplies by sigma / 2^32: once for param 3, twice for param 1.
    const Number factor = sigma * bare(splat(Word(1) << (kShortLimbs * kLimbBits - 32)), m);
    const Number d = Number{short_product(one.value, factor.value, m), &m} * one;
    curves.set(kShortFactor, factor);
    curve.a24 = args.param == 1 ? squared(d) : d;
  }
  curves.set(kA24, curve.a24);
  curves.set(kStartX, curve.x0);
  curves.set(kDivisor, curve.gcd);
  // The ladder starts from 0 P = (1 : 0) and 1 P.
  curves.set(kLowX, one);
  curves.set(kLowZ, bare(Limb{}, m));
  curves.set(kHighX, curve.x0);
  curves.set(kHighZ, one);
  curves.set(kProduct, unit);
  curves.set(kRemainder, bare(Limb{}, m));
  args.batch.curves.word(kTally, item) = args.batch.curves.word(kFaults, item) = Limb{};
}
