// Cuts a batch into pieces. The crew plans them ahead, and the caller queues them in order.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <vector>

#include "cuda/runner.hpp"

namespace dtk::cuda {

// In vectors. A piece is planned on one thread. Smaller ones share fewer products and need more
// launches.
constexpr size_t kPieceSize = 1 << 14;

struct Piece {
  size_t first, end;  // rows
  size_t size;        // about how many vectors they need
};

// `size_before(row)` is the size of the rows before it. The cuts do not depend on the number of
// threads.
template <class Size>
std::vector<Piece> cut_into_pieces(size_t rows, Size size_before, size_t room) {
  const size_t total = size_before(rows), even_share = total / (total / kPieceSize + 1);
  std::vector<Piece> pieces;
  for (size_t first = 0, row = 1; row <= rows; ++row) {
    const auto size_up_to = [&](size_t end) { return size_before(end) - size_before(first); };
    if (row == rows || size_up_to(row) > even_share || size_up_to(row + 1) > room) {
      pieces.push_back({first, row, size_up_to(row)});
      first = row;
    }
  }
  return pieces;
}

// One program for the piece, or several if that does not fit. A single row is tried all the same.
template <class T, class MakePlan>
std::vector<Program<T>> programs_that_fit(const Runner<T>& runner, const Tables<T>& tables,
                                          Piece piece, const MakePlan& make_plan, Arena* arena) {
  std::vector<Program<T>> programs;
  for (size_t first = piece.first, rows = piece.end - first; first < piece.end;) {
    const Plan plan = make_plan(first, first + rows, arena);
    // Each lane may hold the outputs on their way to the host.
    if (plan.vector_slots + 2 * plan.output_slots > runner.room() && rows > 1) {
      rows = (rows + 1) / 2;
      continue;
    }
    programs.push_back(runner.translator().translate(plan, tables));
    first += rows;
    rows = std::min(rows, piece.end - first);
  }
  return programs;
}

// make_plan(first, end, arena) is called on several threads at once.
template <class T, class Size, class MakePlan>
void run_in_pieces(Runner<T>& runner, Request<T>& request, size_t rows, Size size_before,
                   MakePlan make_plan) {
  const std::vector<Piece> pieces = cut_into_pieces(rows, size_before, runner.room());
  struct Planned {
    std::unique_ptr<Arena> arena;
    std::future<std::vector<Program<T>>> programs;
  };
  std::deque<Planned> ahead;
  Crew crew(request.call.job);  // last, so that its threads end first

  // Two more pieces than threads keep them busy while one is queued. The limit on their size bounds
  // the host's memory when trees are huge.
  const size_t most_ahead = crew.size() == 1 ? 1 : crew.size() + 2;
  size_t started = 0, size_ahead = 0;
  const auto may_start = [&](const Piece& piece) {
    const bool fits = size_ahead + piece.size <= 4 * kPieceSize * most_ahead;
    return ahead.empty() || (ahead.size() < most_ahead && fits);
  };
  for (const Piece& piece : pieces) {
    for (; started < pieces.size() && may_start(pieces[started]); ++started) {
      Planned& planned = ahead.emplace_back(Planned{runner.arenas().take(), {}});
      const auto plan = [&, next = pieces[started], arena = planned.arena.get()] {
        return programs_that_fit(runner, request.tables, next, make_plan, arena);
      };
      planned.programs =
          pieces.size() == 1 ? std::async(std::launch::deferred, plan) : crew.start(plan);
      size_ahead += pieces[started].size;
    }
    for (Program<T>& program : crew.wait(ahead.front().programs)) {
      runner.submit(program, request, crew);
    }
    runner.arenas().give_back(std::move(ahead.front().arena));
    ahead.pop_front();
    size_ahead -= piece.size;
  }
  runner.finish(request, crew);
}

}  // namespace dtk::cuda
