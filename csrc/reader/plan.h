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

// A file, or a share of it. A request is the adjacent rows with one `group_by` value, or one row.
struct Split {
  std::string url;
  int64_t size = 0;
  int64_t file = 0;                       // its index among all files of the log
  uint64_t first = 0, last = UINT64_MAX;  // the share; 0 to UINT64_MAX is the whole file
  // The columns in its folders' names, as an Example followed by Block::kSlack bytes; or empty.
  std::string folders;

  auto Fields() { return std::tie(url, size, file, first, last, folders); }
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
  std::vector<std::string> fill;   // the bytes of each default value
  bool sequence = false;           // a row holds a list of cells, as a feature list does
  bool sequence_required = false;  // a row without that list is an error
  int64_t sequence_keep = 0;       // if above 0, only its last so many cells of one value count
  bool sequence_padded = false;    // missing values fill it up to so many
  bool shared = false;             // decoded once a request
  bool or_sequence = false;        // where the cell is absent, read the feature list of its name

  // With these, a cell of one string is split into a list; see text::Split.
  std::string separators;
  bool weighted = false;
  bool verbatim = false;  // "14.0" in such a list is not 14
  std::string padding;    // the text of an id that counts as missing, or empty

  // Never fails on a value: an id must read as an exact whole number and a number as a number, or
  // they count as missing. A label is not checked.
  bool lenient = false;
  int64_t non_click = 0;  // the label of a row with no click: 0 or -1

  auto Fields() {
    return std::tie(name, value, layout, width, keep, buckets, fill, sequence, sequence_required,
                    sequence_keep, sequence_padded, shared, or_sequence, separators, weighted,
                    verbatim, padding, lenient, non_click);
  }
};

struct Plan {
  Source source = Source::kExamples;
  std::vector<Split> splits;
  std::string fetch_options;  // only the fetch threads read this
  bool fetch_shares = false;  // the fetch threads send only each split's share
  std::vector<Column> columns;
  std::vector<std::vector<int64_t>> aligned;  // sets of columns with equally long cells
  std::string group_by;
  uint64_t subset_first = 0, subset_last = UINT64_MAX;  // keeps requests whose hash is in here
  bool request_splits = false;  // a batch also says where its requests start
  bool places = false;          // a batch also has each row's file, and its number there

  int64_t batch_size = 1;
  bool drop_remainder = false;
  int64_t shuffle_buffer = 0;
  uint64_t seed = 0;
  int64_t epochs = 1;  // times that the files are read, or -1: no end
  // So many readings together yield each request once: each keeps a random 1/passes of them.
  int64_t passes = 1;
  int64_t part = 0, parts = 1;  // this reader's shard, chosen by the requests' hashes
  int64_t streams = 1;          // files that are read side by side
  bool deterministic = true;
  uint64_t order_id = 0;  // differs between plans whose positions mean different things
  std::string start;      // a serialized Position, or empty

  int64_t buffer_size = 1 << 20;
  int64_t buffers = 2, most_buffers = 2;  // for each stream, at the start and after stalls
  int64_t threads = 1;
  bool skip_corrupt = false;
  bool only_examples = false;  // a record that is no Example is damage
  int64_t max_record_size = 256 << 20;

  auto Fields() {
    return std::tie(source, splits, fetch_options, fetch_shares, columns, aligned, group_by,
                    subset_first, subset_last, request_splits, places, batch_size, drop_remainder,
                    shuffle_buffer, seed, epochs, passes, part, parts, streams, deterministic,
                    order_id, start, buffer_size, buffers, most_buffers, threads, skip_corrupt,
                    only_examples, max_record_size);
  }
};

}  // namespace light
