// Turns sigmas into curves, by GMP-ECM's four parametrisations. ecm/curves.py has the formulas.
//
// Building curves on the host would take longer than a short stage 1.

#include "ecm/kernels/points.h"

// A point of Y^2 Z = X^3 + 36 Z^3, the curve whose points name the curves of param 2.
struct Seed {
  Number x, y, z;
};

// a b + c d. Called and not written out, it keeps its caller's stack frame small.
WM_OUTLINE Number dot(const Number& a, const Number& b, const Number& c, const Number& d) {
  return a * b + c * d;
}

// P + Q by the complete formulas of Renes, Costello and Batina (2016), which also double, so no
// lane needs a special case.
WM_OUTLINE Seed added(const Seed& p, const Seed& q) {
  const Number three_b = integer(splat(3 * 36), *p.x.modulus);
  const Number xx = p.x * q.x, yy = p.y * q.y, zz = three_b * p.z * q.z, xx3 = twice(xx) + xx;
  const Number xy = dot(p.x, q.y, q.x, p.y), yz = dot(p.y, q.z, q.y, p.z);
  const Number xz = three_b * dot(p.x, q.z, q.x, p.z), plus = yy + zz, minus = yy - zz;
  return {xy * minus - yz * xz, dot(plus, minus, xx3, xz), dot(yz, plus, xx3, xy)};
}

constexpr int kDigitBits = 24;  // The narrowest limb holds one.

struct BuildArguments {
  Batch batch;
  u64 param;
  u64 resumed;         // kStartX holds a saved residue to start from.
  const Limb* digits;  // Of the sigmas, lowest first: a row for each digit, of `items` limbs.
  u64 items, sigma_bits;

  WM_INLINE Limb digit(int place, u32 item) const { return digits[place * items + item]; }
};

struct Curve {
  Number a24, x0;
  Number gcd;  // Of N and what had to be inverted.
};

WM_OUTLINE Curve suyama_curve(const Number& s, const Modulus& m) {
  const Number u = squared(s) - integer(splat(5), m), v = twice(twice(s));
  const Number u3 = squared(u) * u, u3_16 = integer(splat(16), m) * u3, gap = v - u;
  const Inversion w = invert(u3_16 * squared(v) * v);
  return {squared(gap * v) * gap * (twice(u) + u + v) * w.inverse, u3_16 * u3 * w.inverse, w.gcd};
}

// With t = p / q, a24 = (q^4 - 6 p^2 q^2 + 8 p^3 q - 3 p^4) / (16 p^3 q) = (q - p)^3 (q + 3p) / ...
WM_OUTLINE Curve seeded_curve(const BuildArguments& args, u32 item, const Modulus& m) {
  const Number three = integer(splat(3), m), one = constant(m.one, m), zero = bare(Limb{}, m);
  const Seed first{zero - three, three, one};
  Seed point{zero, one, zero};
  WM_UNROLL(1) for (int bit = args.sigma_bits - 1; bit >= 0; --bit) {
    const Limb set = Limb{} - (args.digit(bit / kDigitBits, item) >> bit % kDigitBits & 1);
    point = added(point, point);
    const Seed next = added(point, first);
    point = {select(set, next.x, point.x), select(set, next.y, point.y),
             select(set, next.z, point.z)};
  }
  const Number p = three * (point.x + twice(point.z)) + point.y;
  const Number q = twice(point.y - three * point.z), gap = q - p;
  // Z joins the inversion so that a seed at infinity mod a prime is a find.
  const Inversion w = invert(integer(splat(16), m) * squared(p) * p * q * point.z);
  return {squared(gap) * gap * (q + three * p) * point.z * w.inverse, twice(one), w.gcd};
}

WM_KERNEL(build_curves, BuildArguments) {
  const Modulus& m = modulus_of(args.batch.moduli, item);
  const Numbers curves{args.batch.curves, item, m};
  const Number one = constant(m.one, m), unit = bare(splat(1), m);
  Number sigma = bare(Limb{}, m);
  WM_UNROLL(1) for (int place = (args.sigma_bits - 1) / kDigitBits; place >= 0; --place) {
    sigma = sigma * integer(splat(1 << kDigitBits), m) + integer(args.digit(place, item), m);
  }
  Curve curve{one, twice(one), unit};
  if (args.param == 0) {
    curve = suyama_curve(sigma, m);
  } else if (args.param == 2) {
    curve = seeded_curve(args, item, m);
  } else {
    // A short product with this multiplies by sigma / 2^32: once for param 3, twice for param 1.
    const Number factor = sigma * bare(splat(Word(1) << (kShortLimbs * kLimbBits - 32)), m);
    const Number d = Number{short_product(one.value, factor.value, m), &m} * one;
    curves.set(kShortFactor, factor);
    curve.a24 = args.param == 1 ? squared(d) : d;
  }
  if (args.resumed) curve.x0 = curves[kStartX] * constant(m.r_squared, m);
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
