// How kernels report: a list of numbers in device memory, and a count of the runs that are sound.

#include "mq/kernels/lanes.h"

struct Report {
  u64* entries;
  u64 capacity;
  u64* counts;  // Of the entries, even beyond the capacity; and of the runs that passed their test.
};

// Collects an item's entries, so that it seldom waits for the counter that all items share.
struct Outbox {
  static constexpr int kSize = kLanes == 1 ? 16 : 256;

  const Report& report;
  u64* waiting;  // Room for kSize. It is apart so that CUDA can keep the rest in registers.
  int count = 0;

  WM_INLINE void add(u64 entry) {
    waiting[count++] = entry;
    if (count == kSize) flush();
  }
  WM_INLINE void flush() {
    const u64 first = count ? fetch_add(report.counts, count) : 0;
    WM_UNROLL(1) for (int i = 0; i < count; ++i) {
      if (first + i < report.capacity) report.entries[first + i] = waiting[i];
    }
    count = 0;
  }
  // The item had `runs` runs, which are sound if `error` is 0 in every lane.
  WM_INLINE void close(u64 runs, Word error) {
    flush();
    if (zero_lanes(error) == kEveryLane) fetch_add(report.counts + 1, runs);
  }
};
