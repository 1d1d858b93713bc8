// Lets native waits notice Ctrl-C, which Python only acts on once they return.
#pragma once

namespace light {

// Puts a counter in front of the current SIGINT handler, until somebody installs another.
void WatchInterrupts();

int Interrupts();

}  // namespace light
