// What files need that Python lacks, or that would cost it too much for each small file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "parallel.hpp"

namespace dtk {

// None for what is not a regular file, or cannot be found.
std::vector<std::optional<uint64_t>> file_sizes(const std::vector<std::string>& paths,
                                                const Job& job);

// Appends a whole file to `text`. Returns false if it cannot be read, or has another size.
bool append_file(const std::string& path, size_t size, std::string& text);

// Moves all of a file from `from` on to `to`, by changing its map of blocks, so that no byte is
// copied. A gap opens, or the bytes in between are dropped. Returns 0 or else errno. Only some of
// Linux's file systems can do it, and only for whole blocks.
int move_tail(int descriptor, int64_t from, int64_t to);

// The CRC-32 of two runs of bytes, one after the other, from that of each and the second's size.
uint32_t joined_crc(uint32_t first, uint32_t second, uint64_t second_size);

}  // namespace dtk
