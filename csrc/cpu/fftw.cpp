// FFTW's planner is global and not thread-safe, and what others have told it (a thread count, their
// wisdom) changes the bits of later plans. So dtk loads a copy of the library that no one else
// sees.
#include "cpu/fftw.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string_view>

#include "cpu/memory.hpp"
#include "parallel.hpp"

namespace dtk::cpu {
namespace {

// From fftw3.h. FFTW_MEASURE would cost most of a second, and the bits would vary from run to run.
constexpr unsigned kDestroyInput = 1, kEstimate = 1 << 6;

[[noreturn]] void fail(const std::string& cause) { throw std::runtime_error(cause); }

void* open_library(const std::string& path, int flags = 0) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
  if (!library) fail(dlerror());
  return library;
}

// The file that gives `symbol` to one of `libraries`.
std::string provider(const std::vector<std::string>& libraries, const std::string& symbol) {
  for (const std::string& path : libraries) {
    Dl_info info;
    void* address = dlsym(open_library(path), symbol.c_str());
    if (address && dladdr(address, &info)) return info.dli_fname;
  }
  fail(libraries.front() + " has no " + symbol);
}

std::string read_whole(const std::string& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::streamsize(bytes.size()))) {
    fail("cannot read " + path);
  }
  return bytes;
}

// The loader maps a file without checking its length, so a copy that is cut short ends in SIGBUS.
void write_whole(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail(std::strerror(errno));
    if (written > 0) bytes.remove_prefix(size_t(written));
  }
}

// The limit holds for files in memory too, and writing past it raises SIGXFSZ.
void check_file_size_limit(const std::string& path, size_t size) {
  rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return;
  fail("a copy of " + path + " needs " + std::to_string((size + 1023) / 1024) +
       " KiB, but files are limited to " + std::to_string(limit.rlim_cur / 1024) +
       " KiB, so raise `ulimit -f`");
}

void* open_copy_in_folder(const std::string& folder, const std::string& bytes, int flags) {
  std::string copy = folder + "/dtk-fftw-XXXXXX";
  const int file = mkstemp(copy.data());
  if (file < 0) fail(std::strerror(errno));
  const auto remove = [&] {
    close(file);
    unlink(copy.c_str());
  };
  try {
    write_whole(file, bytes);
    void* library = open_library(copy, flags);
    remove();
    return library;
  } catch (...) {
    remove();
    throw;
  }
}

void* open_private_copy(const std::string& path) {
  int flags = 0;
#ifdef RTLD_DEEPBIND
  // Where an FFTW is in the global scope, the copy must still call its own functions.
  if (dlsym(RTLD_DEFAULT, "fftw_execute") || dlsym(RTLD_DEFAULT, "fftwf_execute")) {
    flags = RTLD_DEEPBIND;
  }
#endif
  const std::string bytes = read_whole(path);
  check_file_size_limit(path, bytes.size());
#ifdef MFD_CLOEXEC
  // The descriptor stays open: the loader knows a library by its name, which holds the number.
  if (const int file = memfd_create("dtk-fftw", MFD_CLOEXEC); file >= 0) {
    try {
      write_whole(file, bytes);
      return open_library("/proc/self/fd/" + std::to_string(file), flags);
    } catch (const std::runtime_error&) {
      close(file);  // some systems have no /proc, or run no code from memory
    }
  }
#endif
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen && *chosen ? chosen : "/tmp";
  try {
    return open_copy_in_folder(folder, bytes, flags);
  } catch (const std::runtime_error& error) {
    fail("a copy of " + path + " in " + folder + " failed (" + error.what() +
         "), so set TMPDIR to another folder");
  }
}

template <class T>
struct Api {
  explicit Api(const std::vector<std::string>& libraries)
      : path(provider(libraries, name("execute_dft"))), library(open_private_copy(path)) {}

  static std::string name(const char* stem) {
    return (sizeof(T) == sizeof(float) ? "fftwf_" : "fftw_") + std::string(stem);
  }
  template <class Pointer>
  Pointer find(const char* stem) const {
    void* address = dlsym(library, name(stem).c_str());
    if (!address) fail(path + " has no " + name(stem));
    return reinterpret_cast<Pointer>(address);
  }

  using PlanReal = void* (*)(int, T*, T*, unsigned);
  using Execute = void (*)(void*, T*, T*);

  std::string path;
  void* library;
  void* (*plan_complex)(int, T*, T*, int, unsigned) = find<decltype(plan_complex)>("plan_dft_1d");
  PlanReal plan_r2c = find<PlanReal>("plan_dft_r2c_1d");
  PlanReal plan_c2r = find<PlanReal>("plan_dft_c2r_1d");
  Execute run_complex = find<Execute>("execute_dft");
  Execute run_r2c = find<Execute>("execute_dft_r2c"), run_c2r = find<Execute>("execute_dft_c2r");
  void (*destroy)(void*) = find<decltype(destroy)>("destroy_plan");
  int (*import_wisdom)(const char*) = find<decltype(import_wisdom)>("import_wisdom_from_string");
};

struct Fftw {
  Api<float> float32;
  Api<double> float64;
};

// Never destroyed: plans may outlive static destructors.
ForkSafeMutex& planner_lock = *new ForkSafeMutex;
const Fftw* fftw = nullptr;
bool has_wisdom = false;

template <class T>
const Api<T>& api() {
  if (!fftw) throw std::logic_error("FFTW is not loaded");
  if constexpr (sizeof(T) == sizeof(float)) {
    return fftw->float32;
  } else {
    return fftw->float64;
  }
}

}  // namespace

void load_fftw(const std::vector<std::vector<std::string>>& candidates,
               const std::vector<std::string>& wisdom) {
  const std::lock_guard guard(planner_lock);
  std::string causes;
  for (size_t i = 0; !fftw; ++i) {
    if (i == candidates.size()) fail("cannot load FFTW" + causes);
    try {
      fftw = new Fftw{Api<float>(candidates[i]), Api<double>(candidates[i])};
    } catch (const std::runtime_error& error) {
      causes += std::string("; ") + error.what();
      continue;
    }
    for (const std::string& text : wisdom) {
      has_wisdom |=
          fftw->float32.import_wisdom(text.c_str()) || fftw->float64.import_wisdom(text.c_str());
    }
  }
}

std::string fftw_description() {
  const std::lock_guard guard(planner_lock);
  return std::string(api<float>().find<const char*>("version")) +
         (has_wisdom ? " with measured plans" : "") + ", from " + api<float>().path;
}

template <class T>
Plan<T>::Plan(Kind kind, size_t length) {
  const Buffer<T> in(2 * length), out(2 * length);
  const int n = int(length);
  const unsigned flags = kEstimate | kDestroyInput;
  const std::lock_guard guard(planner_lock);
  const Api<T>& functions = api<T>();
  if (kind == kRealToComplex) {
    plan_ = functions.plan_r2c(n, in.get(), out.get(), flags);
    execute_ = functions.run_r2c;
  } else if (kind == kComplexToReal) {
    plan_ = functions.plan_c2r(n, in.get(), out.get(), flags);
    execute_ = functions.run_c2r;
  } else {
    plan_ = functions.plan_complex(n, in.get(), out.get(), kind == kForward ? -1 : 1, flags);
    execute_ = functions.run_complex;
  }
  if (!plan_) fail("FFTW has no plan for length " + std::to_string(length));
}

template <class T>
Plan<T>::~Plan() {
  const std::lock_guard guard(planner_lock);
  api<T>().destroy(plan_);
}

template class Plan<float>;
template class Plan<double>;

}  // namespace dtk::cpu
