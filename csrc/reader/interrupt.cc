#include "reader/interrupt.h"

#include <signal.h>

#include <atomic>
#include <utility>

#include "reader/fetch_queue.h"

namespace light {
namespace {

std::atomic<int> watches, signals, confirmed;
std::atomic<void (*)(int)> own_handler;  // the process's

void Count(int signal) {
  own_handler.load()(signal);
  ++signals;
}

void Install() {
  struct sigaction action;
  sigaction(SIGINT, nullptr, &action);
  const auto handler = action.sa_handler;
  if (handler == Count || handler == SIG_DFL || handler == SIG_IGN ||
      action.sa_flags & SA_SIGINFO) {
    return;
  }
  own_handler = handler;
  action.sa_handler = Count;
  sigaction(SIGINT, &action, nullptr);
}

void Uninstall() {
  struct sigaction action;
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler != Count) return;
  action.sa_handler = own_handler;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

InterruptWatch::InterruptWatch() : signals_(signals), confirmed_(confirmed) {
  ++watches;
  Install();
}

InterruptWatch::~InterruptWatch() {
  if (--watches == 0) Uninstall();
}

bool InterruptWatch::Interrupted() {
  Install();  // another watch may have ended just as this one began
  const int now = signals;
  if (std::exchange(signals_, now) != now) FetchRequests().Push(InterruptCheck{});
  return confirmed != confirmed_;
}

void ConfirmInterrupt() { ++confirmed; }

}  // namespace light
