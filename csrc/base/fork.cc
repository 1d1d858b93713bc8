// Lets a forked child read. It has none of its parent's threads, but the queue of errands still
// counts the one that waited on it, may be locked, and may hold the parent's requests.
#include <pthread.h>

#include <new>

#include "reader/feed.h"

namespace light {
namespace {

// The old queue is not destroyed, since that would wait for the missing thread.
void RenewErrands() { new (&Errands()) Channel<Errand>(SIZE_MAX); }

[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, RenewErrands);

}  // namespace
}  // namespace light
