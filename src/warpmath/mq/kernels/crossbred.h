// The search of Crossbred (Joux and Vitse, 2017), with d = 1.
//
// mq/crossbred.py derives 32 equations that are linear in the kKept lowest variables:
//
//   x_0 column_0(y) + ... + x_(k-1) column_(k-1)(y) = constant(y)
//
// The columns are quadratic in the other variables y, and the constant is cubic. This walks y along
// a Gray code, and lists each y at which the constant is in the columns' span. Only those cubes of
// 2^k points can hold a solution. They are searched whole, so a low rank loses none.

#include "mq/kernels/lists.h"
#include "mq/kernels/prefix.h"

constexpr int kMostInner = 13;
constexpr int kWidth = (kKept + 4) / 4 * 4;  // The columns and the constant, in 16-byte loads.

template <class Entry>
struct alignas(4 * sizeof(Entry) < 64 ? 4 * sizeof(Entry) : 64) Row {
  Entry at[kWidth];
};

// A copy lets CUDA load it 16 bytes at a time.
#ifdef WM_ISA_CUDA
using SharedRow = Row<u32>;
#else
using SharedRow = const Row<u32>&;
#endif

// What is left of the constant after elimination: 0 if the system has a solution.
//
// min(w, w ^ pivot) clears the pivot's top bit from w. That is two instructions, with no search for
// a pivot and no branch, and a column of zeros does no harm.
WM_INLINE Word remainder(const Row<Word>& system) {
  Row<Word> w = system;
  WM_UNROLL(32) for (int i = 0; i < kKept; ++i) {
    WM_UNROLL(32) for (int j = i + 1; j <= kKept; ++j) w.at[j] = least(w.at[j], w.at[j] ^ w.at[i]);
  }
  return w.at[kKept];
}

struct SolvableArguments {
  const u32* columns;     // A square table for each.
  const u32* constant;    // A cubic table.
  const Row<u32>* steps;  // What the terms of top degree in the inner variables add at each step.
  u64 variables;
  u64 shift;  // Added to the constant. The host plants a root with it.
  Report cubes;
  u64 inner;        // A run has 2^inner systems.
  u64 first, runs;  // The prefixes.
};

WM_KERNEL(list_solvable, SolvableArguments) {
  const u64 mine = u64(item) * kLanes, count = least<u64>(kLanes, args.runs - mine);
  const int side = args.variables + 1, square = side * side, inner = args.inner;
  u64 values[kLanes], waiting[Outbox::kSize];
  WM_UNROLL(16) for (int i = 0; i < kLanes; ++i) values[i] = args.first + mine + i;
  Prefix prefix;
  prefix.set<1>(values, inner, args.variables);

  // Without their terms of top degree, the columns are linear in the inner variables, and the
  // constant is quadratic. The last row of `slopes` holds the values at 0.
  Row<Word> slopes[kMostInner + 1];
  Word derivatives[kMostInner], pairs[kMostInner][kMostInner];
  Word error = slopes[kMostInner].at[kKept] = prefix.cubic(args.constant, side) ^ u32(args.shift);
  WM_UNROLL(1) for (int c = 0; c < kKept; ++c) {
    const u32* table = args.columns + c * square;
    error ^= slopes[kMostInner].at[c] = prefix.quadratic(table, side);
    WM_UNROLL(1) for (int i = 0; i < inner; ++i) slopes[i].at[c] = prefix.linear(table + i * side);
    if (inner) error ^= slopes[inner - 1].at[c];
  }
  WM_UNROLL(1) for (int i = 0; i < inner; ++i) {
    const u32* table = args.constant + i * square;
    derivatives[i] = prefix.quadratic(table, side);
    WM_UNROLL(1) for (int j = i; j < inner; ++j) {
      pairs[i][j] = pairs[j][i] = prefix.linear(table + j * side);
    }
  }
  if (inner) error ^= derivatives[inner - 1];

  Row<Word> system = slopes[kMostInner];
  Outbox out{args.cubes, waiting};
  for (u32 step = 0;;) {
    u32 lanes = zero_lanes(remainder(system));
    for (; lanes && lowest_bit(lanes) < count; lanes &= lanes - 1) {
      out.add((args.first + mine + lowest_bit(lanes)) << inner | gray(step));
    }
    if (++step >> inner) break;
    const int flipped = lowest_bit(step);
    const SharedRow shared = args.steps[step];
    const Row<Word>& own = slopes[flipped];
    WM_UNROLL(32) for (int c = 0; c < kKept; ++c) {
      system.at[c] = sum_of_three(system.at[c], own.at[c], shared.at[c]);
    }
    derivatives[flipped] ^= pairs[flipped][changed_since(step)];
    system.at[kKept] ^= derivatives[flipped] ^ shared.at[kKept];
  }
  // The code ends with only its top variable set, so every other change must have cancelled.
  WM_UNROLL(32) for (int c = 0; c <= kKept; ++c) error ^= system.at[c];
  out.close(count, error);
}
