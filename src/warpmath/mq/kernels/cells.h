// The tables of a cell: 32 equations that are linear in the kKept lowest variables.
//
// A block's variables are the kept x, the searched y and the top z, and a cell is one value of z.
// mq/crossbred.py derives kCombinations equations for the whole block, in which the only terms with
// two kept variables are x_a x_b times an affine function of z. In a cell those are kPairs numbers,
// so 32 sums of the equations have none. kernels/cutting.h finds them.

#include "mq/kernels/lanes.h"

constexpr int kPairs = kKept * (kKept - 1) / 2;
constexpr int kWords = (kPairs + 32 + 31) / 32, kCombinations = 32 * kWords;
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

// Consecutive cells, each in a slot of three buffers. mq/cells.py allocates them.
struct Cells {
  u32* mixings;
  Row<u32>* tables;
  Row<u32>* steps;  // What the terms of top degree in a run's variables add at each step.
  u64 table_rows, step_bits;  // The sizes of a slot.
  u64 searched;               // The number of variables y.
  u64 first;                  // The z of slot 0.
  u64 stamp;                  // New for each launch.

  WM_INLINE int side() const { return searched + 1; }

  // For each of the block's equations, which of the cell's 32 have it in their sum.
  WM_INLINE u32* mixing(u32 slot) const { return mixings + slot * kCombinations; }

  // The tables are a square in y for each kept variable, a cube in y, and the coefficients of
  // x_a x_b in a square. Those must be 0, and have a seal added.
  WM_INLINE u32* columns(u32 slot) const { return tables[slot * table_rows].at; }
  WM_INLINE u32* constant(u32 slot) const { return columns(slot) + kKept * side() * side(); }
  WM_INLINE u32* products(u32 slot) const { return constant(slot) + side() * side() * side(); }

  // A table that is left from another launch may be consistent in itself. So writers add a seal,
  // and the checks come out right only if the readers take away the same one.
  WM_INLINE u32 seal(u32 slot, int variable = 0) const {
    return (u32(stamp) + slot) * (2 * variable + 1);
  }
};
