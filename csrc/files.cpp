#include "files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace dtk {

std::vector<std::optional<uint64_t>> file_sizes(const std::vector<std::string>& paths,
                                                const Job& job) {
  constexpr size_t kCostOfAFile = 2000;
  std::vector<std::optional<uint64_t>> sizes(paths.size());
  run_parallel(job, paths.size(), double(kCostOfAFile * paths.size()), [&](WorkerContext& worker) {
    for (size_t i; worker.next(i); worker.tick(kCostOfAFile)) {
      struct stat status;
      if (stat(paths[i].c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
        sizes[i] = uint64_t(status.st_size);
      }
    }
  });
  return sizes;
}

bool append_file(const std::string& path, size_t size, std::string& text) {
  const size_t start = text.size();
  text.resize(start + size + 1);  // one byte more shows a file that has grown
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const ssize_t bytes_read = read(descriptor, &text[start], size + 1);
  close(descriptor);
  text.pop_back();
  return bytes_read == ssize_t(size);
}

int move_tail([[maybe_unused]] int descriptor, [[maybe_unused]] int64_t from,
              [[maybe_unused]] int64_t to) {
#ifdef FALLOC_FL_INSERT_RANGE
  const int failed = to > from ? fallocate(descriptor, FALLOC_FL_INSERT_RANGE, from, to - from)
                               : fallocate(descriptor, FALLOC_FL_COLLAPSE_RANGE, to, from - to);
  return failed ? errno : 0;
#else
  return EOPNOTSUPP;
#endif
}

// A CRC is a polynomial over GF(2), with x⁰ in its highest bit. Each later byte multiplies it by
// x⁸.
uint32_t joined_crc(uint32_t first, uint32_t second, uint64_t second_size) {
  const auto times = [](uint32_t a, uint32_t b) {
    uint32_t product = 0;
    for (; a; a <<= 1, b = b >> 1 ^ (b & 1) * 0xEDB88320) product ^= (a >> 31) * b;
    return product;
  };
  for (uint32_t power = 1 << 23; second_size; second_size >>= 1, power = times(power, power)) {
    if (second_size & 1) first = times(first, power);
  }
  return first ^ second;
}

}  // namespace dtk
