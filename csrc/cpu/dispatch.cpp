#include <cstdlib>
#include <string>

#include "cpu/loops.hpp"
#include "errors.hpp"

namespace dtk::cpu {

extern const InstructionSet portable, avx2, avx512;

namespace {

const InstructionSet& choose() {
  const char* variable = std::getenv("DTK_SIMD");
  const std::string limit = variable && *variable ? variable : "avx512";
  if (limit != "avx512" && limit != "avx2" && limit != "portable") {
    throw InputError("DTK_SIMD must be portable, avx2 or avx512, not '" + limit + "'");
  }
#ifdef DTK_X86_LOOPS
  if (limit != "portable" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool has_avx512 =
        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return has_avx512 && limit == "avx512" ? avx512 : avx2;
  }
#endif
  return portable;
}

}  // namespace

const InstructionSet& instruction_set() {
  static const InstructionSet& chosen = choose();
  return chosen;
}

template <>
const Loops<float>& loops() {
  return instruction_set().float32;
}

template <>
const Loops<double>& loops() {
  return instruction_set().float64;
}

}  // namespace dtk::cpu
