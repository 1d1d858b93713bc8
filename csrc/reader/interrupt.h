// Lets a reader that waits notice Ctrl-C, which Python only acts on once native code returns.
#pragma once

namespace light {

// While one exists, a counter sits in front of the process's SIGINT handler, which still runs.
class InterruptWatch {
 public:
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  ~InterruptWatch();

  // Whether Python will raise KeyboardInterrupt for a SIGINT since the watch began. Call it now and
  // then: it asks a Python thread, since the program may handle the signal itself.
  bool Interrupted();

 private:
  int signals_;
  const int confirmed_;
};

// Python's answer to an InterruptCheck, if it is yes.
void ConfirmInterrupt();

}  // namespace light
