// Inflate and CRC-32C, from the libraries inside the zlib-ng and isal wheels.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace light {

// Takes the paths of the two wheels' extension modules. Call it before anything below.
void LoadCodecs(const std::string& zlib_ng, const std::string& isal);

uint32_t Crc32c(const char* data, size_t size, uint32_t earlier = 0);

enum class Compression { kNone, kGzip, kZlib };

// Unpacks one gzip member or zlib stream after another, checking each one's checksum.
class Inflater {
 public:
  struct Progress {
    size_t written = 0;
    bool finished = false;        // the member is over
    std::string surplus;          // input that was taken but lies past its end
    const char* fault = nullptr;  // why the data is invalid; `written` bytes came before
  };

  // ISA-L where its AVX2 decoder runs, else zlib-ng, which LIGHT_INFLATER=zlib-ng also chooses.
  static std::unique_ptr<Inflater> Make(Compression compression);
  virtual ~Inflater() = default;

  // Begins a member. Its whole header must be in the next `input`.
  virtual void Reset() = 0;

  // Drops what it used from the front of `input`. Both sizes must be below 4 GiB.
  virtual Progress Run(std::string_view& input, char* out, size_t room) = 0;
};

}  // namespace light
