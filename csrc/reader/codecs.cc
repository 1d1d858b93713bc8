// The wheels ship no headers, so the two stream structs are declared here, as the stable ABIs of
// libz-ng.so.2 and libisal.so.2 lay them out. zlib-ng checks its struct's size itself. ISA-L checks
// nothing, so it is tried at load, and zlib-ng is used if it fails.
#include "reader/codecs.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/simd.h"

namespace light {
namespace {

struct ZngStream {
  const char* next_in;
  uint32_t avail_in;
  size_t total_in;
  char* next_out;
  uint32_t avail_out;
  size_t total_out;
  const char* message;
  void* state_and_allocator[4];
  int data_type;
  uint32_t adler;
  unsigned long reserved;
};

struct IsalState {
  char* next_out;
  uint32_t avail_out, total_out;
  const char* next_in;
  uint64_t read_in;
  uint32_t avail_in;
  int32_t read_in_length;
  char huffman_tables[21120];
  uint32_t block_state, dict_length, bfinal, crc_flag;
  char history_and_more[96 << 10];  // about 65 KiB are used
};

struct {
  int (*zng_init)(ZngStream*, int window_bits, const char* version, int stream_size);
  int (*zng_reset)(ZngStream*);
  int (*zng_inflate)(ZngStream*, int flush);
  int (*zng_end)(ZngStream*);
  void (*isal_init)(IsalState*);
  int (*isal_inflate)(IsalState*);
  uint32_t (*crc32c)(const char*, int size, uint32_t crc);
  bool isal_fits;
} api;

template <typename Function>
void Resolve(const std::string& path, const char* name, Function*& function) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  function = library ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
  if (!function) throw Error(Code::kInternal, dlerror());
}

class ZlibNg final : public Inflater {
 public:
  explicit ZlibNg(Compression compression) {
    const int window_bits = compression == Compression::kGzip ? 16 + 15 : 15;
    if (api.zng_init(&stream_, window_bits, "2", sizeof stream_) != 0) {
      throw Error(Code::kInternal, "zlib-ng would not start; Light needs its release 2.");
    }
  }
  ~ZlibNg() override { api.zng_end(&stream_); }

  void Reset() override { api.zng_reset(&stream_); }

  Progress Run(std::string_view& input, char* out, size_t room) override {
    constexpr int kOk = 0, kStreamEnd = 1, kNoProgress = -5;
    stream_.next_in = input.data(), stream_.avail_in = input.size();
    stream_.next_out = out, stream_.avail_out = room;
    const int result = api.zng_inflate(&stream_, 0);
    input.remove_prefix(input.size() - stream_.avail_in);
    Progress progress{room - stream_.avail_out, result == kStreamEnd};
    if (result != kOk && result != kStreamEnd && result != kNoProgress) {
      progress.fault = stream_.message ? stream_.message : "invalid stream";
    }
    return progress;
  }

 private:
  ZngStream stream_{};
};

class Isal final : public Inflater {
 public:
  explicit Isal(Compression compression) : wrapper_(compression == Compression::kGzip ? 1 : 3) {}

  void Reset() override {
    api.isal_init(&state_);
    state_.crc_flag = wrapper_;
  }

  Progress Run(std::string_view& input, char* out, size_t room) override {
    constexpr int kFinished = 5, kWrongChecksum = -6;
    constexpr size_t kLongestCopy = 258 + 2;  // with the literals that may come with it
    state_.next_in = input.data(), state_.avail_in = input.size();
    state_.next_out = out, state_.avail_out = room;
    const int result = api.isal_inflate(&state_);
    input.remove_prefix(input.size() - state_.avail_in);
    Progress progress{room - state_.avail_out, state_.block_state == kFinished};
    if (result != 0) {
      progress.fault = result == kWrongChecksum ? "incorrect data check" : "invalid stream";
      // A copy from too far back counts as written, but leaves whatever the memory held before.
      if (result != kWrongChecksum) progress.written -= std::min(progress.written, kLongestCopy);
    } else if (progress.finished) {
      const uint64_t ahead = state_.read_in >> (state_.read_in_length % 8);
      progress.surplus.assign(reinterpret_cast<const char*>(&ahead), state_.read_in_length / 8);
    }
    return progress;
  }

 private:
  const uint32_t wrapper_;
  IsalState state_;
};

// Whether ISA-L clears the fields declared above and stays within the struct. This gives it no
// pointer to follow, so it is safe whatever the true layout is.
bool IsalClearsItsFields() {
  const auto states = std::make_unique<IsalState[]>(2);  // the second shows an overrun
  std::memset(states.get(), 0xff, 2 * sizeof(IsalState));
  api.isal_init(states.get());
  const IsalState& s = states[0];
  const char* after = reinterpret_cast<const char*>(&states[1]);
  return !s.next_out && !s.avail_out && !s.total_out && !s.next_in && !s.read_in && !s.avail_in &&
         !s.read_in_length && !s.block_state && !s.crc_flag &&
         std::all_of(after, after + sizeof s, [](char byte) { return byte == '\xff'; });
}

// Whether it inflates a gzip member, and accounts for the bytes after it.
bool IsalInflates() {
  constexpr char kBytes[] =
      "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\xcb\xc9\x4c\xcf"
      "\x28\x51\xc8\x41\x90\x00\x75\x7d\x6c\x31\x11\x00\x00\x00"
      "what follows";
  std::string_view input(kBytes, sizeof kBytes - 1);
  char out[64];
  const auto isal = std::make_unique<Isal>(Compression::kGzip);
  isal->Reset();
  const Inflater::Progress progress = isal->Run(input, out, sizeof out);
  return progress.finished && !progress.fault &&
         std::string_view(out, progress.written) == "light light light" &&
         progress.surplus + std::string(input) == "what follows";
}

}  // namespace

void LoadCodecs(const std::string& zlib_ng, const std::string& isal) {
  Resolve(zlib_ng, "zng_inflateInit2_", api.zng_init);
  Resolve(zlib_ng, "zng_inflateReset", api.zng_reset);
  Resolve(zlib_ng, "zng_inflate", api.zng_inflate);
  Resolve(zlib_ng, "zng_inflateEnd", api.zng_end);
  Resolve(isal, "isal_inflate_init", api.isal_init);
  Resolve(isal, "isal_inflate", api.isal_inflate);
  Resolve(isal, "crc32_iscsi", api.crc32c);
  api.isal_fits = IsalClearsItsFields() && IsalInflates();
}

uint32_t Crc32c(const char* data, size_t size, uint32_t earlier) {
  return ~api.crc32c(data, size, ~earlier);
}

std::unique_ptr<Inflater> Inflater::Make(Compression compression) {
  const char* asked = std::getenv("LIGHT_INFLATER");
  if (!api.isal_fits || ChosenIsa() == Isa::kPortable ||
      (asked && std::string_view(asked) == "zlib-ng")) {
    return std::make_unique<ZlibNg>(compression);
  }
  return std::make_unique<Isal>(compression);
}

}  // namespace light
