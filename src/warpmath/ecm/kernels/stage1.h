// Stage 1 of ECM: the Montgomery ladder, which holds k P and (k + 1) P while k grows by a bit a step.
//
// All lanes share the scalar, so the swap is uniform and no lane diverges. Residues are not fully
// reduced between steps; the spare bits of field.h pay for that.

#include "ecm/kernels/points.h"

struct LadderArguments {
  Batch batch;
  u64 param;
  const u32* scalar;  // Least significant word first.
  u64 bits_left;      // The steps take the bits below this position, downwards.
  u64 steps;
};

struct Rung {
  Residue x, z;  // x < 2N and z < 4N
};

// a24 t for params 1 and 3, whose a24 is sigma / 2^32 or its square. Below 8N if t < 6N.
WM_INLINE Residue times_short_a24(const Residue& t, const LadderArguments& args, u32 item) {
  const Modulus& m = args.batch.modulus;
  const Residue& factor = args.batch.curves.load(kShortFactor, item);
  Residue once = short_product(t, factor, m);
  if (args.param == 1) once = short_product(once, factor, m);
  return once;
}

// One step, (P, Q) -> (2P, P + Q), is four products and four squares:
//
//   u = (X_P + Z_P)(X_Q - Z_Q)    plus  = (X_P + Z_P)^2    t = plus - minus
//   v = (X_P - Z_P)(X_Q + Z_Q)    minus = (X_P - Z_P)^2
//   2P = (plus minus : t (minus + a24 t))        P + Q = ((u + v)^2 : x0 (u - v)^2)
//
// A full-size a24 (params 0 and 2) adds a product, and so does a full-size x0 (param 0).
WM_INLINE void step_in_line(Rung& p, Rung& q, const LadderArguments& args, u32 item) {
  const Modulus& m = args.batch.modulus;
  const Table& curves = args.batch.curves;
  const Residue p_sum = sum(p.x, p.z), p_difference = difference(p.x, p.z, m);
  const Residue q_sum = sum(q.x, q.z), q_difference = difference(q.x, q.z, m);
  const Residue u = product(p_sum, q_difference, m), v = product(p_difference, q_sum, m);
  const Residue plus = square(p_sum, m), minus = square(p_difference, m);
  const Residue t = difference(plus, minus, m);
  const Residue a24_t =
      args.param % 2 ? times_short_a24(t, args, item) : product(curves.load(kA24, item), t, m);
  p.x = product(plus, minus, m);
  p.z = product(t, sum(minus, a24_t), m);
  q.x = square(sum(u, v), m);
  const Residue z = square(difference(u, v, m), m);
  q.z = args.param ? sum(z, z) : product(curves.load(kStartX, item), z, m);
}

// The same step as a loop around one product and one square. On CUDA, eight inlined copies of a
// large product overflow the instruction cache and are slow to compile. The order of the rounds
// keeps only five residues alive, which is all that fits the registers at 1024 bits.
WM_INLINE void step_in_rounds(Rung& p, Rung& q, const LadderArguments& args, u32 item) {
  enum Round { kFirstCross, kSecondCross, kTimesA24, kDoubledZ, kDoubledX, kTimesX0, kDone };
  const Modulus& m = args.batch.modulus;
  const Table& curves = args.batch.curves;
  // Each round does left *= right and base *= base, while `held` and `kept` wait.
  Residue left = difference(q.x, q.z, m), kept = sum(q.x, q.z);
  Residue held = difference(p.x, p.z, m), right = sum(p.x, p.z), base = right;
  int round = kFirstCross;
  WM_UNROLL(1) while (round != kDone) {
    left = product(left, right, m);
    if (round != kTimesA24 && round != kTimesX0) base = square(base, m);
    if (round == kFirstCross) {
      const Residue u = left, plus = base;
      left = kept, right = base = held, held = u, kept = plus;
    } else if (round == kSecondCross) {
      const Residue u = held, v = left, minus = base;
      right = difference(kept, minus, m);  // t
      kept = minus, base = sum(u, v), held = difference(u, v, m);
      if (args.param % 2) {
        left = sum(kept, times_short_a24(right, args, item));
        round = kTimesA24;
      } else {
        left = curves.load(kA24, item);
      }
    } else if (round == kTimesA24) {
      left = sum(kept, left);
    } else if (round == kDoubledZ) {
      const Residue doubled_z = left, added_x = base;
      left = sum(right, kept);  // t + minus = plus
      right = kept, base = held, held = doubled_z, kept = added_x;
    } else if (round == kDoubledX) {
      const Residue z = base;
      base = left;
      if (args.param) {
        left = sum(z, z);
        round = kTimesX0;
      } else {
        left = z, right = curves.load(kStartX, item);
      }
    }
    ++round;
  }
  p = {base, held};
  q = {kept, left};
}

WM_KERNEL(ladder, LadderArguments) {
  const Table& curves = args.batch.curves;
  // p is the point doubled last: the low one after a 0 bit, the high one after a 1.
  Rung p{curves.load(kLowX, item), curves.load(kLowZ, item)};
  Rung q{curves.load(kHighX, item), curves.load(kHighZ, item)};
  u32 last_bit = 0;
  WM_UNROLL(1) for (u64 left = args.bits_left; left > args.bits_left - args.steps; --left) {
    const u32 bit = args.scalar[(left - 1) / 32] >> (left - 1) % 32 & 1;
    if (bit != last_bit) {
      const Rung other = p;
      p = q, q = other;
    }
    last_bit = bit;
    if constexpr (kStepInRounds) {
      step_in_rounds(p, q, args, item);
    } else {
      step_in_line(p, q, args, item);
    }
  }
  curves.store(last_bit ? kHighX : kLowX, item, p.x);
  curves.store(last_bit ? kHighZ : kLowZ, item, p.z);
  curves.store(last_bit ? kLowX : kHighX, item, q.x);
  curves.store(last_bit ? kLowZ : kHighZ, item, q.z);
  tally(curves, item, args.steps);
}

// Fully reduces what a snapshot holds, and tests that the ladder's points still differ by P.
WM_KERNEL(audit, Batch) {
  const Modulus& m = args.modulus;
  const Numbers curves{args.curves, item, m};
  const Number one = constant(m.one, m);
  WM_UNROLL(1) for (u32 slot = kLowX; slot <= kProduct; ++slot) curves.set(slot, curves[slot] * one);
  const Point low{curves[kLowX], curves[kLowZ]}, high{curves[kHighX], curves[kHighZ]};
  expect_zero(mismatch(low, high, {curves[kStartX], one}, curves[kA24]), curves);
  tally(args.curves, item, 1);
}

// The residue X / Z, and gcd(X Z, N): a prime shows when the point is at infinity or is (0, 0).
WM_KERNEL(conclude_stage1, Batch) {
  const Numbers curves{args.curves, item, args.modulus};
  const Number x = curves[kLowX];
  const Inversion w = invert(x * curves[kLowZ]);
  curves.set(kResidue, plain(squared(x) * w.inverse));
  report(w, curves);
}
