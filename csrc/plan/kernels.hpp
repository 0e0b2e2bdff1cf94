// The kernels, each stated once as a binding for Recursion that records its steps. Both back ends,
// both methods, the gradients and the heat all follow from these. docs/maths.md has the formulas.
// Only `word` and `close` may add to the total.
#pragma once

#include "plan/recorder.hpp"

namespace dtk::plan {

// A fragment has all of a node's children or none:
//
//   s(n)  = node · ((head(n) ⊗ up(c1)) ⊗ up(c2)) … ⊗ up(ck)
//   up(n) = word · x(n) if n is a leaf, or else stop · x(n) + s(n)
//   D(T)  = scale · Σ (s(n) + lone · x(n)) over the nodes that are not leaves
class WholeProductions {
 public:
  static constexpr bool kCountsLeaves = false;
  struct Left {
    Term x;
    Sum prefix;
  };
  using Right = Sum;

  explicit WholeProductions(Recorder& recorder) : recorder_(recorder) {}

  Left head(Node node) {
    const Term x = recorder_.x(node);
    return {x, plan_.sum({recorder_.head(x)})};
  }

  Right word(Node node) {
    return plan_.sum({recorder_.marked(weights_.word * recorder_.x(node), Weight::kWord, node)});
  }

  Left extend(Left left, Right right) {
    return {left.x, plan_.sum({plan_.product(left.prefix, right)})};
  }

  Right close(Left left, Right right, Node node) {
    const Term s = weights_.node * plan_.product(left.prefix, right);
    recorder_.mark_every_use(s, Weight::kNode, node);
    recorder_.add_to_total(s);
    recorder_.add_to_total(recorder_.marked(weights_.lone * left.x, Weight::kLone, node));
    return plan_.sum({s, recorder_.marked(weights_.stop * left.x, Weight::kStop, node)});
  }

 private:
  Recorder& recorder_;
  Plan& plan_ = recorder_.plan;
  const Weights& weights_ = recorder_.weights;
};

// A fragment has any subsequence of a node's children. A(j) holds those that end at child j:
//
//   A(j)  = (head(n) + B(j-1)) ⊗ up(cj)        B(0) = 0,  B(j) = A(j) + gap · B(j-1)
//   up(n) = node · word · x(n) if n is a leaf, or else node · (stop · x(n) + Σ A(j))
//   D(T)  = scale · Σ up(n) over all nodes
//
// Every fragment that holds n has `node` for it once, so that derivative alone is n's heat.
class PartialTrees {
 public:
  static constexpr bool kCountsLeaves = true;
  struct Left {
    Term head;
    Sum b, head_and_b;
    Sum up;  // so far
  };
  using Right = Sum;

  explicit PartialTrees(Recorder& recorder) : recorder_(recorder) {}

  Left head(Node node) {
    const Term x = recorder_.x(node), head = recorder_.head(x);
    return {head, {}, plan_.sum({head}), plan_.sum({weights_.node * weights_.stop * x})};
  }

  Right word(Node node) {
    const Term up =
        recorder_.marked(weights_.node * weights_.word * recorder_.x(node), Weight::kNode, node);
    recorder_.add_to_total(up);
    return plan_.sum({up});
  }

  Left extend(Left left, Right right) {
    const Term a = plan_.product(left.head_and_b, right);
    const Sum b = plan_.plus(a, shortened(left.b, kMostInB), weights_.gap);
    const Sum up = plan_.plus(weights_.node * a, shortened(left.up, kMostInUp));
    return {left.head, b, plan_.plus(left.head, b), up};
  }

  Right close(Left left, Right right, Node node) {
    const Term a = plan_.product(left.head_and_b, right);
    const Term up = plan_.store(plan_.plus(weights_.node * a, left.up));
    recorder_.mark_every_use(up, Weight::kNode, node);
    recorder_.add_to_total(up);
    return plan_.sum({up});
  }

 private:
  // Both sums grow by a term for each child. Storing them now and then keeps a wide node linear.
  static constexpr uint32_t kMostInB = 3, kMostInUp = 8;

  Sum shortened(Sum sum, uint32_t most) {
    return sum.count < most ? sum : plan_.sum({plan_.store(sum)});
  }

  Recorder& recorder_;
  Plan& plan_ = recorder_.plan;
  const Weights& weights_ = recorder_.weights;
};

}  // namespace dtk::plan
