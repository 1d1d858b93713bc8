// Everything that a reader needs to know. Python fills it in; it reaches the op as bytes.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace light {

enum class Source {
  kRecords,   // TFRecord, handed on as it is
  kExamples,  // TFRecord of tf.train.Example or SequenceExample
  kTables,    // Arrow batches
};

// A file, or a share of its requests.
struct Split {
  std::string url;
  int64_t size = 0;
  uint64_t first = 0, last = UINT64_MAX;  // the share, on a scale of all uint64
  // The columns in its folders' names, as an Example followed by Block::kSlack bytes; or empty.
  std::string folders;

  auto Fields() { return std::tie(url, size, first, last, folders); }
};

enum class Value {
  kInt64,   // these three are the types of tf.io's specs
  kFloat,   //
  kBytes,   //
  kId,      // any type, hashed to int64
  kNumber,  // any number, as float
  kLabel,   // 0 or 1, as float
};

enum class Layout {
  kFixed,   // exactly `width` values; `fill` stands in for an absent cell
  kPadded,  // at most `width` values, then missing ones
  kRagged,  // a multiple of `width` values
};

struct Column {
  std::string name;
  Value value = Value::kInt64;
  Layout layout = Layout::kFixed;
  int64_t width = 1;
  int64_t keep = 0;  // if above 0, only a cell's last so many values count
  int64_t buckets = 1;
  std::vector<std::string> fill;  // the bytes of each default value
  bool steps = false;             // a row holds a list of cells, not one
  bool steps_required = false;    // and that list may not be absent
  bool shared = false;            // decoded once a request
  bool or_steps = false;          // a feature list of this name, joined, stands in for an absent cell

  // If there are any, an Example's lone string is a list; see text::Split.
  std::string separators;
  bool weighted = false;
  bool verbatim = false;  // "14.0" in such a list is not 14
  std::string padding;    // the text of an id that counts as missing, or empty

  // An id is what a number reads as, if that is whole and exact. A number is missing where the text
  // is none. A label is not checked.
  bool lenient = false;
  int64_t non_click = 0;  // the label's other value

  auto Fields() {
    return std::tie(name, value, layout, width, keep, buckets, fill, steps, steps_required, shared,
                    or_steps, separators, weighted, verbatim, padding, lenient, non_click);
  }
};

struct Plan {
  Source source = Source::kExamples;
  std::vector<Split> splits;
  std::string fetch_options;  // only the fetch threads read this
  bool fetch_shares = false;  // they cut out each split's share themselves
  std::vector<Column> columns;
  std::vector<std::vector<int64_t>> aligned;  // sets of columns with equally long cells
  std::string group_by;
  uint64_t subset_first = 0, subset_last = UINT64_MAX;  // of the hashes of requests to keep
  bool request_splits = false;  // a batch also says where its requests start
  bool places = false;          // and each row's split, and its number there

  int64_t batch_size = 1;
  bool drop_remainder = false;
  int64_t shuffle_buffer = 0;
  uint64_t seed = 0;
  int64_t epochs = 1;  // times that the files are read, or -1: no end
  // So many of those readings hold each request once, each a random share from all over the log.
  int64_t passes = 1;
  int64_t part = 0, parts = 1;  // a shard that is chosen by the requests' hashes
  int64_t lanes = 1;
  bool deterministic = true;
  uint64_t order_id = 0;  // differs between plans whose positions mean different things
  std::string start;      // a serialized Position, or empty

  int64_t buffer_size = 1 << 20;
  int64_t buffers = 2, most_buffers = 2;  // for each lane, at the start and after stalls
  int64_t threads = 1;
  bool skip_corrupt = false;
  bool only_examples = false;  // a record that is no Example is damage
  int64_t max_record_size = 256 << 20;

  auto Fields() {
    return std::tie(source, splits, fetch_options, fetch_shares, columns, aligned, group_by,
                    subset_first, subset_last, request_splits, places, batch_size,
                    drop_remainder, shuffle_buffer, seed, epochs, passes, part, parts, lanes,
                    deterministic, order_id, start, buffer_size, buffers, most_buffers, threads,
                    skip_corrupt, only_examples, max_record_size);
  }
};

}  // namespace light
