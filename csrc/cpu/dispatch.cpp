#include <cstdlib>
#include <string>

#include "cpu/loops.hpp"
#include "errors.hpp"

namespace dtk::cpu {

extern const InstructionSet portable, avx2, avx512;

namespace {

#ifdef DTK_X86_LOOPS
// The first processors with AVX-512 lower their clocks for it. Between FFTW's calls, that costs the
// convolution method more than it gains. VBMI2 came with the generation after them.
InstructionSet avx512_where_it_pays() {
  InstructionSet chosen = avx512;
  const auto narrow = [](auto& loops, const auto& narrower) {
    loops.combine = narrower.combine;
    loops.add_scaled = narrower.add_scaled;
    loops.scale = narrower.scale;
    loops.measure = narrower.measure;
    loops.dot = narrower.dot;
    loops.multiply = narrower.multiply;
    loops.multiply_packed = narrower.multiply_packed;
    loops.multiply_up = narrower.multiply_up;
    loops.gaussian_label = narrower.gaussian_label;
    loops.centred_label = narrower.centred_label;
  };
  if (!__builtin_cpu_supports("avx512vbmi2")) {
    narrow(chosen.float32, avx2.float32);
    narrow(chosen.float64, avx2.float64);
    chosen.sort_keys = avx2.sort_keys;
  }
  return chosen;
}
#endif

InstructionSet choose() {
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
    return has_avx512 && limit == "avx512" ? avx512_where_it_pays() : avx2;
  }
#endif
  return portable;
}

}  // namespace

const InstructionSet& instruction_set() {
  static const InstructionSet chosen = choose();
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
