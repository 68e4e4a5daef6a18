// Stage 2 of ECM: baby steps and giant steps from stage 1's point Q.
//
// If the order of Q mod p divides g + j or g - j, then p divides x(g Q) - x(j Q). With both points
// normalised to Z = 1, such a pair costs one product. pairs.h multiplies them.

#include "ecm/kernels/points.h"

struct ProgressionArguments {
  Batch batch;
  Table output, scratch;
  const unsigned char* wanted;  // Which terms to keep; null for all.
  u64 first, second;            // The first two multipliers, without their signs.
  u64 stride, terms;
};

// x(k Q) for k in an arithmetic progression, at six products a term and four more to keep one.
//
// One inversion serves the whole table (Montgomery's trick): term i is stored as
// X_i Z_0 ... Z_(i-1), and on the way back is multiplied by 1 / (Z_0 ... Z_i).
WM_KERNEL(progression, ProgressionArguments) {
  const Modulus& m = modulus_of(args.batch.moduli, item);
  const Numbers curves{args.batch.curves, item, m};
  const Numbers output{args.output, item, m}, scratch{args.scratch, item, m};
  const Number a24 = curves[kA24];
  const Point q{curves[kLowX], curves[kLowZ]}, stride = multiple(args.stride, q, a24);
  Point terms[2] = {multiple(args.first, q, a24), multiple(args.second, q, a24)};
  Number all_z = constant(m.one, m);
  u32 kept = 0;
  WM_UNROLL(1) for (u32 i = 0; i < args.terms; ++i) {
    Point& term = terms[i % 2];
    if (!args.wanted || args.wanted[i]) {
      output.set(kept, term.x * all_z);
      scratch.set(kept++, term.z);
      all_z = all_z * term.z;
    }
    term = added(terms[1 - i % 2], stride, term);
  }
  expect_zero(mismatch(terms[0], terms[1], stride, a24), curves);

  // A term at infinity mod p is a find, but it spoils the inversion. The host then sets kRemainder
  // to the part of N that is still unfound and runs this again: mod that part it adds nothing, and
  // mod p it makes the sum invertible. So the curve goes on covering N's other primes.
  const Inversion w = invert(all_z + curves[kRemainder]);
  report(w, curves);
  Number inverse = w.inverse;
  WM_UNROLL(1) while (kept--) {
    output.set(kept, output[kept] * inverse);
    inverse = inverse * scratch[kept];
  }
}

WM_KERNEL(conclude_stage2, Batch) {
  const Modulus& m = modulus_of(args.moduli, item);
  const Numbers curves{args.curves, item, m};
  report(invert(curves[kProduct] * constant(m.one, m)), curves);
}
