// Running totals over all readers of the process. They are touched once a block or batch.
#pragma once

#include <time.h>

#include <array>
#include <cstdint>

namespace light {

// In the order of the fields of light.data.Counters. Times are in nanoseconds.
enum class Counter { kRows, kFetchedBytes, kFetch, kInflate, kParse, kHash, kWait, kCount };

void Add(Counter counter, int64_t amount);
std::array<int64_t, size_t(Counter::kCount)> ReadCounters();

class Stopwatch {
 public:
  static Stopwatch Wall() { return Stopwatch(CLOCK_MONOTONIC); }
  static Stopwatch Processor() { return Stopwatch(CLOCK_THREAD_CPUTIME_ID); }  // of this thread

  // Nanoseconds since the last lap.
  int64_t Lap() {
    timespec time;
    clock_gettime(clock_, &time);
    const int64_t before = last_;
    last_ = time.tv_sec * 1'000'000'000 + time.tv_nsec;
    return last_ - before;
  }

 private:
  explicit Stopwatch(clockid_t clock) : clock_(clock) { Lap(); }
  clockid_t clock_;
  int64_t last_ = 0;
};

// Hashing comes in pieces too short to time them all. So its share of the decoding time is taken
// from a sample of the tiles, and older samples fade.
class HashShare {
 public:
  // Whether to time the next tile, which has so many rows.
  bool Due(size_t rows) { return (rows_ += rows) >= kRowsBetweenSamples; }

  void Record(int64_t hashing, int64_t whole) {
    rows_ = 0;
    hashing_ = hashing_ * kFade + hashing;
    whole_ = whole_ * kFade + whole;
  }

  double value() const { return whole_ > 0 ? hashing_ / whole_ : 0; }

 private:
  static constexpr size_t kRowsBetweenSamples = 1024;
  static constexpr double kFade = 0.9;
  size_t rows_ = kRowsBetweenSamples;
  double hashing_ = 0, whole_ = 0;
};

}  // namespace light
