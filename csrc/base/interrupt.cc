#include "base/interrupt.h"

#include <signal.h>

#include <atomic>

namespace light {
namespace {

std::atomic<int> count;
std::atomic<void (*)(int)> next_handler;

void Count(int signal) {
  next_handler.load()(signal);
  ++count;
}

}  // namespace

void WatchInterrupts() {
  struct sigaction action;
  sigaction(SIGINT, nullptr, &action);
  const auto handler = action.sa_handler;
  if (handler == Count || handler == SIG_DFL || handler == SIG_IGN ||
      action.sa_flags & SA_SIGINFO) {
    return;
  }
  next_handler = handler;
  action.sa_handler = Count;
  sigaction(SIGINT, &action, nullptr);
}

int Interrupts() { return count; }

}  // namespace light
