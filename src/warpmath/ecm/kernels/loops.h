// The two kernels where the time goes.
//
// For a divisor of M = 2^k + 1 or 2^k - 1 these alone are compiled again, to work mod M. R is the
// same, so their residues are also right mod N, and only need reducing. The other kernels keep to
// N, since their inversions would meet M's other factors.

#include "ecm/kernels/ladder.h"
#include "ecm/kernels/pairs.h"
