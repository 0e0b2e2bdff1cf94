// Compiled once for each instruction set, which DTK_INSTRUCTION_SET names.
//
// All code in this folder has internal linkage and calls no inline function of the standard
// library. Otherwise the linker could keep an AVX copy of such a function for a CPU that has no
// AVX.
#include "cpu/loops.hpp"
#include "cpu/simd/arithmetic.hpp"
#include "cpu/simd/convolution.hpp"
#include "cpu/simd/labels.hpp"
#include "cpu/simd/projection.hpp"
#include "cpu/simd/signs.hpp"
#include "cpu/simd/sorting.hpp"
#include "cpu/simd/spectral.hpp"
#include "cpu/simd/sums.hpp"
#include "cpu/simd/tape.hpp"

namespace dtk::cpu {
namespace {

template <class T>
constexpr Loops<T> kLoops{combine<T>,      add_scaled<T>,     scale<T>,         measure<T>,
                          dot<T>,          gather<T>,         multiply<T>,      multiply_packed<T>,
                          multiply_up<T>,  gaussian_label<T>, centred_label<T>, spectral_bind<T>,
                          pack_signs,      add_signs<T>,      draw_signs,       shuffle_signs,
                          multiply_signs,  make_turn,         turn_signs,       turn_drawn_signs,
                          carry_signs,     tape_bind<T>,      tape_pull<T>,     conjugate_dot<T>,
                          shuffle_bins<T>, add_up<T>};

}  // namespace

extern const InstructionSet DTK_INSTRUCTION_SET{
    DTK_INSTRUCTION_SET_NAME,
    kLoops<float>,
    kLoops<double>,
    kKeys >= 8 ? sort_keys : nullptr,
    {projection::kTables * projection::kBits, projection::add_rows}};

}  // namespace dtk::cpu
