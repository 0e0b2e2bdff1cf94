// Takes the core through every kind of size, cache state and exit, for the sanitizers to watch.
// Its arguments are the FFTW libraries to load.
#include <cmath>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "check.hpp"
#include "cpu/convolver.hpp"
#include "cpu/fftw.hpp"
#include "differentiable.hpp"
#include "encoder.hpp"
#include "exact/gram.hpp"
#include "forests.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {

using namespace dtk;

constexpr Weights kPaper{0.5, 0.5, 0.5, 0.5, 1}, kNoDecay{1, 1, 1, 0, 1};

template <class T>
std::vector<T> encode(const Forest& forest, const Settings& settings, size_t threads) {
  std::vector<T> out(forest.rows() * settings.dim);
  CHECK(cpu::make_encoder<T>(settings)->encode(forest, {threads, {}}, out.data()).empty());
  return out;
}

template <class T>
void convolution_equals_the_direct_sum() {
  for (size_t dim = 2; dim < 140; ++dim) {
    std::vector<T> u(dim), v(dim), out(dim);
    for (size_t i = 0; i < dim; ++i) u[i] = T(generator() % 7), v[i] = T(generator() % 5);
    const int64_t row = 0;
    cpu::Convolver<T>(dim, dim % 3).batch(u.data(), &row, v.data(), &row, 1, {}, out.data());
    const auto p = coordinate_shuffle(dim, dim % 3, kLeft),
               q = coordinate_shuffle(dim, dim % 3, kRight);
    for (size_t i = 0; i < dim; ++i) {
      double sum = 0;
      for (size_t j = 0; j < dim; ++j) sum += u[p[j]] * v[q[(i + dim - j) % dim]];
      CHECK(std::abs(out[i] - sum) < 1e-2);
    }
  }
}

template <class T>
void caches_and_threads_change_no_bit(Method method, std::vector<size_t> dims) {
  const Forest forest = random_forest(200);
  for (size_t dim : dims) {
    Settings settings{method, dim, dim % 3, kPaper, false, 0};
    const auto expected = encode<T>(forest, settings, 1);
    for (size_t slots : {3, 40, 5000}) {
      settings.cache_bytes = slots * (dim * sizeof(T) + 256);
      CHECK(encode<T>(forest, settings, 3) == expected);
    }
  }
}

void callers_share_an_encoder(Method method) {
  const Forest forest = random_forest(300);
  const Settings settings{method, 512, 0, kPaper, false, 1 << 16};
  const auto encoder = cpu::make_encoder<float>(settings);
  std::vector<float> first(forest.rows() * settings.dim), second = first;
  std::thread other([&] { encoder->encode(forest, {2, {}}, first.data()); });
  encoder->encode(forest, {2, {}}, second.data());
  other.join();
  CHECK(first == second && first == encode<float>(forest, settings, 1));
}

void dot_products_estimate_the_exact_kernel(Method method) {
  Forest forest = random_forest(12);
  forest.sources.intern("");  // its rows' origin, which append copies
  const size_t dim = 8192, n = forest.rows();
  const auto vectors = encode<double>(forest, {method, dim, 1, kPaper, true, 1 << 24}, 2);
  std::vector<double> gram(n * n);
  CHECK(!exact::fill_gram({forest}, nullptr, {}, kPaper, true, {2, {}}, gram.data()));
  for (size_t entry = 0; entry < n * n; ++entry) {
    double dot = 0;
    for (size_t i = 0; i < dim; ++i)
      dot += vectors[entry / n * dim + i] * vectors[entry % n * dim + i];
    CHECK(std::abs(dot - gram[entry]) < 5 / std::sqrt(dim));
  }

  // Every pair, so many times over that they fill several stretches.
  std::vector<size_t> rows, columns;
  for (size_t pair = 0; pair < 20 * n * n; ++pair) {
    rows.push_back(pair / n % n);
    columns.push_back(pair % n);
  }
  Forest a, b;
  a.append(forest, rows);
  b.append(forest, columns);
  const exact::Trees other{b};
  std::vector<double> values(rows.size());
  CHECK(!exact::fill_pairs({a}, &other, {}, kPaper, true, {2, {}}, values.data()));
  for (size_t pair = 0; pair < values.size(); ++pair) {
    CHECK(std::abs(values[pair] - gram[pair % (n * n)]) < 1e-12);
  }
}

void huge_trees_are_unit_vectors_or_out_of_range(Method method) {
  const Forest forest = forest_of({repeat("(A ", 100000) + "w" + repeat(")", 100000),
                                   "(A" + repeat(" (B w)", 10000) + ")",
                                   "(A" + repeat(" (B (C w w) (D (E w)))", 400) + ")"});
  Settings settings{method, 1008, 1, kNoDecay, true, 1 << 20};
  auto vectors = encode<float>(forest, settings, 2);
  double squares = 0;
  for (float x : vectors) squares += x * x;
  CHECK(std::abs(squares - 3) < 1e-4);
  settings.normalize = false;
  const auto failures = cpu::make_encoder<float>(settings)->encode(forest, {}, vectors.data());
  CHECK(!failures.empty() && failures.back().row == 2 && failures.back().log10_norm > 38);
}

// D is linear in each node's x, so both ⟨gradient, x⟩ and the terms count the same fragments.
template <class T>
void gradients_agree_with_the_terms(Method method, size_t dim, bool normalize, size_t cache_bytes) {
  const Forest forest = random_forest(40);
  const size_t nodes = forest.labels.size();
  const auto random_rows = [&](size_t rows) {
    std::vector<T> table(rows * dim);
    for (T& x : table) x = T(std::normal_distribution<>(0, 1 / std::sqrt(dim))(generator));
    return table;
  };
  std::vector<int64_t> label_rows(forest.vocabulary.size()), word_rows(nodes, kNoRow);
  for (size_t id = 0; id < label_rows.size(); ++id) label_rows[id] = id % 2 ? id / 2 : kNoRow;
  for (size_t node = 0; node < nodes; node += 3) {
    if (forest.sizes[node] == 1) word_rows[node] = int64_t(node / 3);
  }
  const auto labels = random_rows(label_rows.size()), words = random_rows(nodes / 3 + 1);
  const auto directions = random_rows(forest.rows());
  const Supplied<T> supplied{kPaper, labels.data(), label_rows.data(), words.data(),
                             word_rows.data()};
  const auto passes = cpu::make_differentiable<T>({method, dim, 1, kPaper, normalize, cache_bytes},
                                                  nodes * dim * sizeof(T));

  std::vector<T> out(directions.size());
  CHECK(passes->forward(forest, {kPaper}, {3, {}}, out.data()).empty());
  const auto hashed = encode<T>(forest, {method, dim, 1, kPaper, normalize, 0}, 1);
  for (size_t i = 0; i < out.size(); ++i) CHECK(std::abs(out[i] - hashed[i]) < 1e-4);

  std::vector<T> of_labels(labels.size()), of_words(words.size());
  std::vector<Terms> terms(nodes);
  CHECK(passes->backward(forest, supplied, directions.data(), {3, {}},
                         {nullptr, nullptr, terms.data()}));
  Recording recording{{true, true, false}};  // with room for some of the rows
  CHECK(passes->forward(forest, supplied, {3, {}}, out.data(), nullptr, &recording).empty());
  CHECK(passes->backward(forest, supplied, directions.data(), {3, {}},
                         {of_labels.data(), of_words.data()}, &recording));
  double difference = 0, size = 0;
  for (size_t i = 0; i < labels.size(); ++i) difference += labels[i] * of_labels[i];
  for (size_t i = 0; i < words.size(); ++i) difference += words[i] * of_words[i];
  for (size_t n = 0; n < nodes; ++n) {
    if (word_rows[n] == kNoRow && label_rows[forest.labels[n]] == kNoRow) continue;
    const double heat = terms[n].node + terms[n].stop + terms[n].word + terms[n].lone;
    difference -= heat;
    size += std::abs(heat);
  }
  CHECK(std::abs(difference) < 1e-5 * size);
}

void a_throwing_poll_stops_every_thread() {
  const std::string chain = repeat("(A ", 200000) + "w" + repeat(")", 200000);
  const Forest forest = forest_of({chain, chain});
  const Job job{2, [] { throw std::range_error("stop"); }};
  std::vector<float> vectors(2 << 16);
  double gram[4];
  int stops = 0;
  try {
    cpu::make_encoder<float>({Method::kConvolution, 1 << 16, 0, kPaper, true, 1 << 22})
        ->encode(forest, job, vectors.data());
  } catch (const std::range_error&) {
    ++stops;
  }
  try {
    exact::fill_gram({forest}, nullptr, {}, kPaper, false, job, gram);
  } catch (const std::range_error&) {
    ++stops;
  }
  CHECK(stops == 2);
}

void the_reader_holds_on_random_text() {
  const char* const parts[] = {"(",   ")",     "(a",      "b",        " ",
                               "\n",  "(a b)", "\n(a b)", "\xF0\x9F", "#",
                               "0.5", "\t",    "\"",      ",",        "1\ta\tN\t_\t0\troot\n"};
  for (int round = 0; round < 20000; ++round) {
    std::string text(1, char(generator()));
    for (size_t n = generator() % 16; n > 0; --n) text += parts[generator() % std::size(parts)];
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  }
}

void the_reader_holds_on_what_stands_between_trees() {
  const char* const lines[] = {"(S (N Owls) (V nap))",
                               "(S (N Bees) (V hum))",
                               "Owls nap",
                               "Bees hum",
                               "(())",
                               "(S (V",
                               "(X a)",
                               "-1.0",
                               "-2.5 (X a)",
                               "  -2.5",
                               "(p=0.1)",
                               "(p=0.1) (X a)",
                               "null",
                               "",
                               "<s>",
                               "</s>",
                               "<s></s>",
                               "1 s3",
                               "# failed"};
  for (int round = 0; round < 10000; ++round) {
    std::string text(1, char(generator()));
    for (size_t n = generator() % 12; n > 0; --n) {
      (text += lines[generator() % std::size(lines)]) += '\n';
    }
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  }
}

}  // namespace

int main(int count, char** arguments) {
  CHECK(count > 1);
  cpu::load_fftw({{arguments + 1, arguments + count}}, {});
  convolution_equals_the_direct_sum<float>();
  convolution_equals_the_direct_sum<double>();
  caches_and_threads_change_no_bit<float>(Method::kConvolution, {2, 3, 34, 97, 258});
  caches_and_threads_change_no_bit<double>(Method::kConvolution, {2, 7, 66, 315});
  caches_and_threads_change_no_bit<float>(Method::kSpectral, {16, 48, 512, 1040});
  caches_and_threads_change_no_bit<double>(Method::kSpectral, {16, 32, 1040});
  for (Method method : {Method::kConvolution, Method::kSpectral}) {
    gradients_agree_with_the_terms<float>(method, 1040, false, 1 << 16);
    gradients_agree_with_the_terms<float>(method, 16, true, 0);
    gradients_agree_with_the_terms<double>(method, method == Method::kSpectral ? 48 : 47, true,
                                           1 << 20);
    callers_share_an_encoder(method);
    dot_products_estimate_the_exact_kernel(method);
    huge_trees_are_unit_vectors_or_out_of_range(method);
  }
  a_throwing_poll_stops_every_thread();
  the_reader_holds_on_random_text();
  the_reader_holds_on_what_stands_between_trees();
  std::printf("all checks hold on %s\n", cpu::instruction_set().name);
}
