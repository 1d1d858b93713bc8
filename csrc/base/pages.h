#pragma once

#include <cstddef>

namespace light {

// Asks Linux to back this memory with huge pages, which spares a lookup in a large table a walk of
// the page tables for each row. It is only a hint: contents and addresses stay.
void PreferHugePages(const void* data, size_t bytes);

}  // namespace light
