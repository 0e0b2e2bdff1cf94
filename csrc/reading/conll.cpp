#include "reading/conll.hpp"

#include <array>
#include <utility>

#include "reading/asides.hpp"
#include "reading/dependencies.hpp"
#include "reading/text.hpp"

namespace dtk {
namespace {

using Fields = std::vector<std::string_view>;

// At tabs, or if there are none, at runs of spaces. `tabs` is room to work in.
void split(std::string_view line, Fields& fields, std::vector<uint32_t>& tabs) {
  if (tabs.size() <= line.size()) tabs.resize(line.size() + 1);
  // Fields vary in width, so a branch for each would be mispredicted.
  size_t count = 0;
  uint32_t* const places = tabs.data();
#pragma GCC unroll 4
  for (size_t at = 0; at < line.size(); ++at) {
    places[count] = uint32_t(at);
    count += line[at] == '\t';
  }
  places[count] = uint32_t(line.size());
  fields.resize(count ? count + 1 : 0);
  for (size_t i = 0, start = 0; i < fields.size(); start = places[i++] + 1) {
    fields[i] = {line.data() + start, places[i] - start};
  }
  if (count) return;
  for (size_t from = 0; (from = line.find_first_not_of(' ', from)) != kNowhere;) {
    fields.push_back(line.substr(from, line.find(' ', from) - from));
    from += fields.back().size();
  }
}

struct Columns {
  explicit Columns(std::string_view all) : names(all) {
    Fields list;
    std::vector<uint32_t> tabs;
    split(all, list, tabs);
    const auto find = [&](std::string_view name) {
      const auto at = std::find(list.begin(), list.end(), name);
      return at == list.end() ? kNowhere : size_t(at - list.begin());
    };
    const auto need = [&](std::string_view name) {
      if (find(name) == kNowhere) missing += (missing.empty() ? "" : ", ") + std::string(name);
      least = std::max(least, find(name) + 1);
      return find(name);
    };
    id = find("ID");
    form = need("FORM");
    tag = {find("XPOS") != kNowhere && find("UPOS") == kNowhere ? need("XPOS") : need("UPOS"),
           find("XPOS")};
    head = {need("HEAD"), find("PHEAD")};
    relation = {need("DEPREL"), find("PDEPREL")};
    if (id != kNowhere) least = std::max(least, id + 1);
    usual = list.size();
    most = find("...") == kNowhere ? usual : kNowhere;
  }

  std::string names, missing;
  size_t id, form, least = 0, usual, most;
  std::array<size_t, 2> tag, head, relation;  // the second stands in for an empty first
};

bool is_empty(std::string_view field) { return field.empty() || field == "_"; }

// mate-tools writes -1 for a missing head.
std::string_view either(const Fields& fields, std::array<size_t, 2> places) {
  const std::string_view first = trimmed(fields[places[0]]);
  if ((!is_empty(first) && first != "-1") || places[1] >= fields.size()) return first;
  const std::string_view second = trimmed(fields[places[1]]);
  return is_empty(second) ? first : second;
}

// kNowhere if it is no number.
size_t number_in(std::string_view field) {
  if (field.size() > 9 || !is_digits(field)) return kNowhere;
  size_t number = 0;
  for (char digit : field) number = 10 * number + (digit - '0');
  return number;
}

// The ID of a multiword token, or of an empty node.
bool is_no_node(std::string_view id) {
  const size_t sign = id.find_first_of("-.");
  return sign != kNowhere && is_digits(id.substr(0, sign)) && is_digits(id.substr(sign + 1));
}

// A line of SGML, as corpus tools put around sentences. A word's line has tabs, or ends otherwise.
bool is_markup(std::string_view line) {
  return line.front() == '<' && line.back() == '>' && !contains(line, "\t");
}

// spaCy makes a word of each run of extra white space.
bool is_white_space(const Word& word) { return !word.form.empty() && trimmed(word.form).empty(); }

class Reader {
 public:
  Reader(const ConllSettings& settings, bool last)
      : settings_(settings), last_(last), columns_(settings.columns), tree_(settings.centred) {}

  ConllResult read(Cursor text) {
    const char* start = text.at;
    piece_.forest.sources.intern(settings_.source);
    std::string columns = columns_.names;
    if (!columns_.missing.empty()) piece_.fatal = lacking_columns(text.line);
    while (!text.done() && !piece_.fatal && read_sentence(text)) {
      if (columns != columns_.names) columns = columns_.names;
    }
    piece_.cells.truncate(piece_.forest.rows());
    return {std::move(piece_), size_t(text.at - start), std::move(columns)};
  }

 private:
  struct Sentence {
    uint64_t first_word_line = 0, announced_line = 0;
    bool has_id = false, has_text = false, has_comments = false, has_relations = false;
    bool has_white_space = false;
    std::string_view element;  // the name of the tag that opened it
    std::optional<Fault> fault, headless;
    std::string_view constituents;
    uint64_t constituents_line = 0;
  };

  Fault lacking_columns(uint64_t line) const {
    return {line, "the columns lack " + columns_.missing};
  }

  // Moves `text` past a sentence, or a blank line. Returns false if it needs more text.
  bool read_sentence(Cursor& text) {
    sentence_ = {};
    words_.clear();
    lines_.clear();
    std::string_view last_id;
    Cursor at = text, after_words = text;
    while (!at.done()) {
      const Cursor before = at;
      at.skip_line();
      if (at.done() && !last_) return false;
      const std::string_view line(before.at, at.at - before.at), content = trimmed(line);
      if (!at.done()) ++at.at, ++at.line;

      if (content.empty()) {
        if (sentence_.has_comments && !sentence_.first_word_line) continue;
        text = at;
        return finish();
      }
      if (is_markup(content)) {
        const std::string_view opened = sentence_element(content);
        if (!opened.empty() && (sentence_.first_word_line || opened == sentence_.element)) {
          text = before;
          return finish();
        }
        if (!opened.empty() && sentence_.element.empty()) {
          sentence_.element = opened;
          sentence_.announced_line = before.line;
          sentence_.has_comments = true;
        }
        if (sentence_.element.empty() || !closes_element(content, sentence_.element)) continue;
        text = at;
        return finish();
      }
      if (content.front() != '#' || columns_.form == 0) split(line, fields_, tabs_);
      if (content.front() == '#' && !is_word_without_id()) {
        if (sentence_.first_word_line || read_comment(content.substr(1), before.line)) continue;
        text = before;  // a sentence with no words keeps its row
        return !piece_.fatal && finish();
      }
      const bool has_id = columns_.id < fields_.size();
      const std::string_view id = has_id ? trimmed(fields_[columns_.id]) : "";
      if ((id == "1" || starts_with(id, "1-")) && !last_id.empty() && last_id.front() > '0' &&
          is_digit(last_id.front()) && !contains(last_id, "-")) {
        Fault fault{before.line, "a sentence starts here with no blank line before it"};
        if (!settings_.recover) piece_.fatal = fault;
        if (settings_.recover) piece_.doubt(std::move(fault));
        text = after_words;
        return settings_.recover && finish();
      }
      if (!sentence_.first_word_line) sentence_.first_word_line = before.line;
      if (!sentence_.fault) sentence_.fault = read_word(id, before.line);
      last_id = id;
      after_words = at;
    }
    if (!last_) return false;
    text = at;
    return finish();
  }

  // Where a line starts with its word, that may be "#".
  bool is_word_without_id() const {
    return columns_.form == 0 && fields_.size() == columns_.usual &&
           is_digits(either(fields_, columns_.head));
  }

  // Returns false if the comment ends the sentence, or the reading.
  bool read_comment(std::string_view comment, uint64_t line) {
    sentence_.has_comments = true;
    const size_t sign = comment.find('=');
    const std::string_view name = trimmed(comment.substr(0, sign));
    if (sign == kNowhere || name.empty()) return true;
    const std::string_view value = trimmed(comment.substr(sign + 1));
    if (name == "global.columns") {
      columns_ = Columns(value);
      if (!columns_.missing.empty()) piece_.fatal = lacking_columns(line);
      return !piece_.fatal;
    }
    if (name == "sent_id" || name == "text") {
      if (std::exchange(name == "text" ? sentence_.has_text : sentence_.has_id, true)) return false;
      if (!sentence_.announced_line) sentence_.announced_line = line;
    }
    if (name == "constituency") {
      sentence_.constituents = value;
      sentence_.constituents_line = line;
    } else {
      piece_.cells.add(name);
      piece_.cells.add(value);
    }
    return true;
  }

  std::optional<Fault> read_word(std::string_view id, uint64_t line) {
    const auto beyond = fields_.begin() + std::min(columns_.most, fields_.size());
    if (fields_.size() < columns_.least ||
        std::any_of(beyond, fields_.end(), [](auto field) { return !field.empty(); })) {
      return Fault{line, "found " + std::to_string(fields_.size()) + " columns in place of " +
                             std::to_string(columns_.usual)};
    }
    const size_t due = words_.size() + 1;
    if (columns_.id != kNowhere && number_in(id) != due) {
      if (is_no_node(id)) return std::nullopt;
      return Fault{line,
                   "the ID is " + quoted_start(id) + " where " + std::to_string(due) + " is due"};
    }
    const std::string_view head = either(fields_, columns_.head);
    const Word& word =
        words_.emplace_back(Word{fields_[columns_.form], either(fields_, columns_.tag),
                                 number_in(head), either(fields_, columns_.relation)});
    lines_.push_back(line);
    sentence_.has_relations |= !is_empty(word.relation);
    sentence_.has_white_space |= is_white_space(word);
    if (word.head == kNowhere && !sentence_.headless) {
      sentence_.headless =
          Fault{line, "the head is " + quoted_start(head) + ", not a word's number"};
    }
    return std::nullopt;
  }

  // Makes a row of the sentence, if there is one.
  bool finish() {
    const uint64_t line =
        sentence_.first_word_line ? sentence_.first_word_line : sentence_.announced_line;
    if (!line) {
      piece_.cells.truncate(piece_.forest.rows());
      return true;
    }
    if (std::optional<Fault> fault = sentence_.fault ? sentence_.fault : add_row(line)) {
      piece_.forest.truncate(piece_.forest.rows());
      if (!settings_.recover) {
        piece_.fatal = std::move(fault);
        return false;
      }
      piece_.add_bad_row(*fault, fault->line);
    }
    piece_.cells.close_row();
    return true;
  }

  // Gives each word the nearest head that is not white space, and leaves the white space out. If
  // that is the root, its dependents take its place. Heads that are faulty stay so.
  void drop_white_space() {
    const size_t count = words_.size();
    const auto is_dropped = [&](size_t id) {
      return id > 0 && id <= count && is_white_space(words_[id - 1]);
    };
    std::vector<size_t> new_ids(count + 1);
    for (size_t id = 1; id <= count; ++id) new_ids[id] = new_ids[id - 1] + !is_dropped(id);
    std::vector<Word> kept;
    for (size_t i = 0; i < count; ++i) {
      if (is_dropped(i + 1)) continue;
      Word word = words_[i];
      for (size_t steps = 0; is_dropped(word.head) && steps < count; ++steps) {
        const Word& space = words_[word.head - 1];
        word.head = space.head;
        if (space.head == 0) word.relation = space.relation;
      }
      if (word.head <= count) word.head = new_ids[is_dropped(word.head) ? i + 1 : word.head];
      lines_[kept.size()] = lines_[i];
      kept.push_back(word);
    }
    words_ = std::move(kept);
  }

  std::optional<Fault> add_row(uint64_t line) {
    // Udapi writes a sentence with no words as one word with no form and no relation.
    if (words_.size() == 1 && words_[0].form == "_" && !sentence_.has_relations) {
      words_.clear();
      sentence_.headless.reset();
    }
    if (!sentence_.has_relations && sentence_.constituents_line) {
      if (settings_.centred) {
        return Fault{line, "the sentence has constituents, but no dependencies to centre on words"};
      }
      auto fault =
          add_example(piece_.forest, sentence_.constituents, {0, line}, Combine::kRefuse, false);
      if (fault) fault->line = sentence_.constituents_line;
      return fault;
    }
    if (sentence_.headless) return sentence_.headless;
    if (!sentence_.has_relations && !words_.empty()) {
      return Fault{line, "the sentence has heads but no relations, so it is not a parse"};
    }
    if (sentence_.has_white_space) drop_white_space();
    if (auto fault = tree_.add(words_, {0, line}, piece_.forest)) {
      return Fault{lines_[fault->word], std::move(fault->cause)};
    }
    return std::nullopt;
  }

  const ConllSettings& settings_;
  bool last_;
  Columns columns_;
  Piece piece_;

  Sentence sentence_;
  Fields fields_;
  std::vector<uint32_t> tabs_;
  std::vector<Word> words_;
  std::vector<uint64_t> lines_;  // of the words
  DependencyTree tree_;
};

}  // namespace

ConllResult read_conll(std::string_view text, uint64_t first_line, bool last,
                       const ConllSettings& settings) {
  return Reader(settings, last).read({text.data(), text.data() + text.size(), first_line});
}

}  // namespace dtk
