#include "reader/position.h"

#include "base/archive.h"

namespace light {

Position Position::Parse(std::string_view bytes, const Plan& plan) {
  Position position;
  if (bytes.empty()) {
    position.order_id = plan.order_id;
    position.cursors.resize(plan.streams);
    return position;
  }
  if (Deserialize<int64_t>(bytes) != kVersion) {
    throw Error(Code::kInvalidArgument,
                "These bytes are no reader position, or a later release of Light saved them.");
  }
  position = Deserialize<Position>(bytes);
  const size_t streams = plan.streams;
  if (position.order_id != plan.order_id || position.cursors.size() != streams ||
      (!position.taken.empty() && position.taken.size() != streams)) {
    throw Error(Code::kInvalidArgument,
                "This position was saved by a reader with other files, or with another seed, "
                "shuffle_buffer, shard, group_by or cycle_length.");
  }
  return position;
}

}  // namespace light
