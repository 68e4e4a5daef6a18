// Every ECM kernel, compiled together for one size of modulus. All run one curve a lane.

#include "ecm/kernels/curves.h"
#include "ecm/kernels/loops.h"
#include "ecm/kernels/stage1.h"
#include "ecm/kernels/stage2.h"
#include "generated/moduli.h"
