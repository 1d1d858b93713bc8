// The reader as a Python iterator.
#include "reader/reader.h"

#include <unistd.h>

#include "base/archive.h"
#include "bindings/python/module.h"

namespace light {
namespace {

constexpr std::chrono::milliseconds kSignalPoll{50};

// The reader is only waited for or dropped without the GIL, which its threads may need to free an
// Arrow array that Python made.
class Iterator {
 public:
  explicit Iterator(const Plan& plan)
      : position_(Position::Parse(plan.start, plan)),
        reader_(new std::shared_ptr<Reader>(new Reader(std::make_shared<Plan>(plan), position_))) {}
  ~Iterator() { Close(); }

  py::list Next() {
    if (reader_ && getpid() != process_) {
      throw Error(Code::kInvalidArgument,
                  "This iterator was made before the process forked. Make a new one in the child.");
    }
    std::optional<Batch> batch;
    for (bool ready = false; reader_ && !ready;) {
      ready = Unlocked([&, shared = *reader_]() mutable {
        const std::shared_ptr<Reader> reader = std::move(shared);  // Close may come meanwhile
        if (!reader->Await(kSignalPoll)) return false;
        batch = reader->Next();
        return true;
      });
      if (!ready && PyErr_CheckSignals()) throw py::error_already_set();
    }
    if (!batch) {
      Close();
      throw py::stop_iteration();
    }
    position_ = std::move(batch->selection.after);
    return ToPython(std::move(batch->outputs));
  }

  py::bytes position() const { return Serialize(position_); }

  void Close() {
    std::shared_ptr<Reader>* reader = std::exchange(reader_, nullptr);
    if (!reader || getpid() != process_) return;  // a child would wait for threads that it lacks
    Unlocked([&] {
      (*reader)->Cancel();
      delete reader;
    });
  }

 private:
  const pid_t process_ = getpid();
  Position position_;
  std::shared_ptr<Reader>* reader_;
};

}  // namespace

void BindReader(py::module_& module) {
  py::class_<Iterator>(module, "Reader")
      .def(py::init<const Plan&>())
      .def("__iter__", [](py::object self) { return self; })
      .def("__next__", &Iterator::Next)
      .def("position", &Iterator::position)
      .def("close", &Iterator::Close);
}

}  // namespace light
