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

// min(w, w ^ pivot) clears the pivot's top bit from w. That is two instructions, with no search for
// a pivot and no branch, and a column of zeros does no harm.
WM_INLINE Word cleared(Word w, Word pivot) { return least(w, w ^ pivot); }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900

// Both of those need the logic unit, while the multiplier stands idle. So this share of the columns
// takes one logic instruction and three products instead: the first lifts the bit to the sign, and
// two byte-wise dot products spread the sign over the word.
constexpr int kLentPercent = 55, kLeastLent = 3;

// `one` hides from the compiler that the first product is a shift, which is logic again.
WM_INLINE u32 lifter(u32 pivot, u32 one) {
  u32 zeros, factor;
  asm("bfind.shiftamt.u32 %0, %1;" : "=r"(zeros) : "r"(pivot));
  asm("shl.b32 %0, %1, %2;" : "=r"(factor) : "r"(one), "r"(zeros));
  return factor;
}

WM_INLINE u32 cleared_by_products(u32 w, u32 pivot, u32 one) {
  constexpr int kTopByte = 1 << 24;
  const int lifted = w * lifter(pivot, one);
  return w ^ (pivot & __dp4a(__dp4a(lifted, kTopByte, 0), kTopByte, 0));
}

#else

constexpr int kLentPercent = 0, kLeastLent = 1;
WM_INLINE Word cleared_by_products(Word w, Word pivot, u32) { return cleared(w, pivot); }

#endif

// What is left of the constant after elimination: 0 if the system has a solution.
WM_INLINE Word remainder(const Row<Word>& system, u32 one) {
  Row<Word> w = system;
  WM_UNROLL(32) for (int i = 0; i < kKept; ++i) {
    const int lent = (kKept - i) * kLentPercent / 100;  // The last, since the next pivot is urgent.
    WM_UNROLL(32) for (int j = i + 1; j <= kKept; ++j) {
      const bool is_lent = lent >= kLeastLent && j > kKept - lent;
      w.at[j] = is_lent ? cleared_by_products(w.at[j], w.at[i], one) : cleared(w.at[j], w.at[i]);
    }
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

  const u32 one = 1 + (args.variables >> 32);
  Row<Word> system = slopes[kMostInner];
  Outbox out{args.cubes, waiting};
  for (u32 step = 0;;) {
    u32 lanes = zero_lanes(remainder(system, one));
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
