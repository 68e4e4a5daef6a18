// Montgomery arithmetic mod an odd N, on one residue a lane, for the loops where time goes.
//
// R = 2^(kLimbs kLimbBits) is at least 64 N. Those spare bits mean that nothing is ever compared
// with N: results are only bounded, and callers keep to the bounds. Each back end supplies
//
//   sum(a, b)               a + b                mod R
//   subtract(a, b, borrow)  a - b                mod R; borrow is all ones in lanes where a < b
//   difference(a, b, m)     a - b + 4N           for b <= 4N
//   product(a, b, m)        a b / R    (mod N)   below 2N if a b <= 64 N^2 and a <= 32 N
//   square(a, m)            a^2 / R    (mod N)   below 2N if a <= 8N
//   short_product(a, b, m)  a b / S    (mod N)   below a + N, for b < S = 2^(kShortLimbs kLimbBits)
//
// The modulus is an argument, not part of the code: on CUDA it is read from the constant bank at
// no cost, so one compiled kernel serves every N of its size.

#include "devices/kernels/device.h"
#include "generated/shape.h"
#include "arith/kernels/lanes.h"

constexpr int kShortLimbs = (kShortBits + kLimbBits - 1) / kLimbBits;

struct Residue {
  Limb limb[kLimbs];
};

struct alignas(8) Modulus {
  Word n[kLimbs];
  Word four_n[kLimbs];
  Word one[kLimbs];        // R mod N
  Word r_squared[kLimbs];  // R^2 mod N
  Word minus_inverse;      // -1/N mod 2^kLimbBits
};

#ifdef WM_ISA_CUDA
#define WM_EACH_LIMB(i) WM_UNROLL(kLimbs) for (int i = 0; i < kLimbs; ++i)
#include "generated/carry_chains.h"
#else
#include "arith/kernels/columns.h"
#endif

WM_INLINE Residue broadcast(const Word (&words)[kLimbs]) {
  Residue r;
  WM_EACH_LIMB(i) r.limb[i] = splat(words[i]);
  return r;
}

// Residues in device memory. A slot holds one for every lane, limb by limb within each group of
// kLanes lanes, so that a warp's or a vector's loads are contiguous.
struct Table {
  Word* words;
  u64 slot_stride, group_stride;  // in words

  // A slot may hold just one word a lane instead, packed so that the host reads them quickly.
  WM_INLINE Limb& word(u32 slot, u32 item) const {
    return reinterpret_cast<Limb*>(words + slot * slot_stride)[item];
  }

#ifdef WM_ISA_CUDA
  WM_INLINE Word* at(u32 slot, u32 item) const {
    return words + slot * slot_stride + item / kLanes * group_stride + item % kLanes;
  }
  WM_INLINE Residue load(u32 slot, u32 item) const {
    const Word* first = at(slot, item);
    Residue r;
    WM_EACH_LIMB(i) r.limb[i] = first[i * kLanes];
    return r;
  }
  WM_INLINE void store(u32 slot, u32 item, const Residue& r) const {
    Word* first = at(slot, item);
    WM_EACH_LIMB(i) first[i * kLanes] = r.limb[i];
  }
#else
  WM_INLINE Residue* at(u32 slot, u32 item) const {
    return reinterpret_cast<Residue*>(words + slot * slot_stride + item * group_stride);
  }
  WM_INLINE const Residue& load(u32 slot, u32 item) const { return *at(slot, item); }
  WM_INLINE void store(u32 slot, u32 item, const Residue& r) const { *at(slot, item) = r; }
#endif
};
